import type { CommitLog } from "@ordomq/commitlog";
import {
  every,
  type Member,
  OrdoError,
  PeerDefinition,
  type PeerFrame,
  type PeerHello,
  type PeerLane,
  type Router,
  type Stream,
  type StreamListener,
  type Timer,
} from "@ordomq/protocol";
import type { Message, NodeId } from "@ordomq/raft";
import { membersOf } from "../config.js";
import type { Context } from "../context.js";
import type { Replica } from "../replica/replica.js";
import { checkHello, helloTo } from "./handshake.js";
import { InboundLink, KEEPALIVE_MS } from "./inbound-link.js";
import { MajorityClock } from "./majority-clock.js";
import { toFrame, toMessage } from "./wire.js";

/** This node's connections to the other members. Like the network itself, it may drop any message. */
export class Peers {
  readonly clock: MajorityClock;
  readonly #context: Context;
  readonly #store: CommitLog;
  readonly #onMembersChanged: () => void;
  readonly #outbound: Record<PeerLane, Map<NodeId, Stream<PeerFrame>>> = { control: new Map(), bulk: new Map() };
  readonly #inbound = new Map<NodeId, InboundLink[]>();
  readonly #clientAddresses = new Map<NodeId, string>();
  #replica: Replica | null = null;
  #keepalive: Timer | null = null;

  constructor(context: Context, store: CommitLog, onMembersChanged: () => void) {
    this.clock = new MajorityClock(context.clock, [...context.config.peers.keys()]);
    this.#context = context;
    this.#store = store;
    this.#onMembersChanged = onMembersChanged;
    this.#clientAddresses.set(context.config.nodeId, context.config.advertisedAddress);
  }

  get members(): Member[] {
    return membersOf(this.#context.config).map((nodeId) => ({
      nodeId,
      address: this.#clientAddresses.get(nodeId) ?? "",
    }));
  }

  serve(router: Router): void {
    router.unary(PeerDefinition.methods.introduce, (hello) => {
      this.#meet(hello);
      // Neither "new" nor the founding, which is not durable yet, would be true.
      if (this.#store.joining) throw new OrdoError("UNAVAILABLE", "the peer is joining its group");
      const { nodeId, storeId, founding } = this.#store.identity;
      if (founding === null && this.#store.hardState.recovering)
        throw new OrdoError("UNAVAILABLE", "the peer has lost its store");
      return { nodeId, storeId, askedBy: hello.storeId, founding: founding ?? undefined };
    });
    router.stream(PeerDefinition.methods.listen, (stream) => this.#accept(stream));
  }

  /** Call once the node has joined its group. */
  connect(replica: Replica): void {
    this.#replica = replica;
    for (const [id, address] of this.#context.config.peers) this.#inbound.set(id, this.#listenTo(id, address, replica));
    this.#keepalive = every(this.#context.clock, KEEPALIVE_MS, () => {
      for (const lane of Object.values(this.#outbound)) for (const stream of lane.values()) this.#sendKeepalive(stream);
    });
  }

  send(message: Message): void {
    const stream = this.#outbound[message.kind === "append" ? "bulk" : "control"].get(message.to);
    // Raft's window bounds the entries on their way. Everything else is sent again if it still matters.
    if (stream?.congested === true && (message.kind !== "append" || message.entries.length === 0)) return;
    stream?.send(toFrame(message));
  }

  close(): void {
    this.#replica = null;
    this.#keepalive?.cancel();
    for (const links of this.#inbound.values()) for (const link of links) link.close();
    this.#inbound.clear();
    for (const lane of Object.values(this.#outbound)) for (const stream of lane.values()) stream.close();
  }

  #listenTo(id: NodeId, address: string, replica: Replica): InboundLink[] {
    const { config, log } = this.#context;
    let problem: string | null = "";
    const noteProblem = (next: string): void => {
      if (problem !== next) log.warn({ peer: id, cause: next }, "no link from a peer");
      problem = next;
    };
    const link = (lane: PeerLane): InboundLink =>
      new InboundLink(this.#context, address, helloTo(id, lane, config, this.#store.identity), {
        onUp: (): void => {
          replica.peerConnected(id);
          if (lane === "control" && problem !== null) log.info({ peer: id }, "linked to a peer");
          if (lane === "control") problem = null;
        },
        onFrame: ({ body, term, wallMs }): void => {
          if (body !== undefined) replica.step(toMessage(body, term, id, config.nodeId));
          else if (lane === "control") this.clock.observe(id, wallMs);
        },
        onDialFailed: (error): void => {
          if (lane !== "control") return;
          replica.peerGone(id);
          noteProblem(error?.message ?? "the peer hung up");
        },
        onSilent: (): void => {
          noteProblem("the peer is silent");
          for (const each of links) each.dial();
        },
      });
    const links = [link("control"), link("bulk")];
    return links;
  }

  #accept(stream: Stream<PeerFrame>): StreamListener<PeerHello> {
    let caller: PeerHello | null = null;
    return {
      onMessage: (hello): void => {
        if (caller !== null) throw new OrdoError("INVALID_ARGUMENT", "a peer greets once");
        this.#meet(hello);
        if (this.#replica === null || hello.groupId === "")
          throw new OrdoError("UNAVAILABLE", "the peer has not joined yet");
        caller = hello;
        const streams = this.#outbound[hello.lane];
        streams.get(hello.from)?.close();
        streams.set(hello.from, stream);
        this.#sendKeepalive(stream);
        this.#replica.peerConnected(hello.from);
        for (const link of this.#inbound.get(hello.from) ?? []) link.hurry();
      },
      onClose: (): void => {
        if (caller !== null) this.#outbound[caller.lane].delete(caller.from);
      },
    };
  }

  #meet(hello: PeerHello): void {
    checkHello(hello, this.#context.config, this.#store.identity);
    if (this.#clientAddresses.get(hello.from) === hello.clientAddress) return;
    this.#clientAddresses.set(hello.from, hello.clientAddress);
    this.#onMembersChanged();
  }

  #sendKeepalive(stream: Stream<PeerFrame>): void {
    if (!stream.congested)
      stream.send({ wallMs: Math.max(0, this.#context.clock.wallNow()), term: 0, body: undefined });
  }
}
