import {
  BrokerDefinition,
  coalesced,
  isTransient,
  type Lane as LaneName,
  OrdoError,
  type ProduceReply,
  type ProduceRequest,
  type ProduceResult,
} from "@ordomq/protocol";
import type { BrokerGroup } from "../cluster/broker-group.js";
import type { Cluster } from "../cluster/cluster.js";
import { type Conversation, LeaderStream } from "../cluster/leader-stream.js";
import { Lane, type LaneOwner, type Outlet } from "./lane.js";
import type { Ledger } from "./ledger.js";

/** How much may be on its way to one group's leader, unanswered. */
const WINDOW_BYTES = 8 * 1024 * 1024;
const REQUEST_OVERHEAD_BYTES = 256;
const FRAME_BYTES = 256 * 1024;
const GOODBYE_TIMEOUT_MS = 1000;

const emptyRequest = (): ProduceRequest => ({ hello: undefined, batches: [], seals: [], close: false });

/** One producer's conversation with one broker group. What its lanes have to send goes out once a turn. */
export class ProducerSession implements Conversation<ProduceRequest, ProduceReply>, LaneOwner {
  readonly #group: BrokerGroup;
  readonly #ledger: Ledger;
  readonly #stream: LeaderStream<ProduceRequest, ProduceReply>;
  readonly #scheduleFlush: () => void;
  readonly #lanes = new Map<string, Lane>();
  /** Lanes that may have something to send, in the order of their turns. */
  readonly #due = new Set<Lane>();
  readonly #unanswered = new Map<
    number,
    { readonly bytes: number; readonly onResult: (result: ProduceResult) => void }
  >();
  readonly onRouteRefused: (topic: string) => void;
  #unansweredBytes = 0;
  #nextRequestId = 1;
  #sessionId = "";
  /** Nothing goes out before a leader's welcome, so a send that never met a leader can be called refused. */
  #welcome: { readonly maxBodyBytes: number } | null = null;
  #closing = false;

  constructor(cluster: Cluster, group: BrokerGroup, ledger: Ledger, onRouteRefused: (topic: string) => void) {
    this.#group = group;
    this.#ledger = ledger;
    this.onRouteRefused = onRouteRefused;
    this.#stream = new LeaderStream(cluster, group, BrokerDefinition.methods.produce, this);
    this.#scheduleFlush = coalesced(cluster.clock, () => this.#flush());
  }

  get brokerName(): string {
    return this.#group.name;
  }

  get problem(): string {
    return this.#group.problem;
  }

  get wanted(): boolean {
    if (!this.#closing) for (const lane of this.#due) if (!lane.idle) return true;
    return false;
  }

  get awaiting(): boolean {
    return this.#welcome === null || this.#unanswered.size > 0;
  }

  lane(name: LaneName): Lane {
    const key = `${name.topic}/${name.layoutId}/${name.queueId}`;
    const lane = this.#lanes.get(key) ?? new Lane(name, this, this.#ledger);
    this.#lanes.set(key, lane);
    return lane;
  }

  wake(lane: Lane): void {
    this.#due.add(lane);
    this.#scheduleFlush();
  }

  hello(): ProduceRequest {
    return { ...emptyRequest(), hello: { greeting: this.#group.greeting, sessionId: this.#sessionId } };
  }

  onReply({ welcome, results }: ProduceReply): void {
    if (welcome !== undefined) {
      this.#welcome = welcome;
      this.#sessionId = welcome.sessionId;
    }
    for (const result of results) {
      if (result.refusal?.code === "SESSION_EXPIRED")
        return this.#stream.drop(new OrdoError("SESSION_EXPIRED", result.refusal.message));
      const request = this.#unanswered.get(result.requestId);
      this.#unanswered.delete(result.requestId);
      this.#unansweredBytes -= request?.bytes ?? 0;
      request?.onResult(result);
    }
    this.#scheduleFlush();
    this.#ledger.changes.announce();
  }

  onLost(error: OrdoError | null): void {
    this.#welcome = null;
    this.#unanswered.clear();
    this.#unansweredBytes = 0;
    if (error?.code === "SESSION_EXPIRED") this.#sessionId = "";
    for (const lane of this.#lanes.values()) {
      lane.onDisconnected();
      if (error?.code === "SESSION_EXPIRED") lane.onSessionExpired(error);
      else if (error !== null && !isTransient(error)) lane.refuseWaiting(error);
      if (!lane.idle) this.#due.add(lane);
    }
    this.#ledger.changes.announce();
  }

  /** Ends the session on the broker too, if it is in reach. Otherwise that one expires by itself. */
  async close(): Promise<void> {
    this.#closing = true;
    if (this.#welcome !== null) this.#stream.send({ ...emptyRequest(), close: true });
    await this.#ledger.changes.until(() => this.#welcome === null, GOODBYE_TIMEOUT_MS);
    this.#stream.close();
  }

  #flush(): void {
    if (this.#closing) return;
    if (this.#welcome === null) return this.#stream.wake();
    let frame = emptyRequest();
    let frameBytes = 0;
    const track = (bytes: number, onResult: (result: ProduceResult) => void): number => {
      frameBytes += bytes;
      this.#unansweredBytes += bytes;
      this.#unanswered.set(this.#nextRequestId, { bytes, onResult });
      return this.#nextRequestId++;
    };
    const outlet: Outlet = {
      maxBodyBytes: this.#welcome.maxBodyBytes,
      sendBatch: (batch, onResult): void => {
        frame.batches.push({ ...batch, requestId: track(batch.records.length + REQUEST_OVERHEAD_BYTES, onResult) });
      },
      sendSeal: (seal, onResult): void =>
        void frame.seals.push({ ...seal, requestId: track(REQUEST_OVERHEAD_BYTES, onResult) }),
    };
    for (const lane of this.#due) {
      if (this.#unansweredBytes >= WINDOW_BYTES) break;
      this.#due.delete(lane);
      if (lane.transmit(outlet)) this.#due.add(lane);
      if (frameBytes < FRAME_BYTES) continue;
      this.#stream.send(frame);
      frame = emptyRequest();
      frameBytes = 0;
    }
    if (frameBytes > 0) this.#stream.send(frame);
    this.#ledger.changes.announce();
  }
}
