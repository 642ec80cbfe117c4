import {
  checkName,
  type EmptyReply,
  type ForwardResetRequest,
  invalid,
  LIMITS,
  messageOf,
  OperatorDefinition,
  type QueueOffset,
  type ResetProgress,
  type ResetQueue,
  type ResetReply,
  type ResetRequest,
  type SharedReset,
  toOrdoError,
} from "@ordomq/protocol";
import { retryDelayMs } from "@ordomq/routing";
import type { LeaderContext } from "../../leader/leader-context.js";
import { inBackground } from "../../leader/leadership.js";
import { GENERATIONS_FORMAT } from "../../state/generations.js";
import { errorOf, type Refused } from "../../state/result.js";
import { keyOf, type SubscriptionName, supersedes } from "../../state/subscriptions.js";
import type { GroupCoordinator } from "../membership/group-coordinator.js";

const CALL_TIMEOUT_MS = 3000;

type Request = Omit<ResetRequest, "header" | "sharedForMs">;
type Sharing = Pick<ResetProgress, "shared" | "forwarded" | "atMs">;

/**
 * Resets committed offsets, all in one entry for each subscription. A reset of a topic on several broker groups is
 * shared: each that has logged it passes it on to the others until they have confirmed it, so it does not depend on its
 * caller. Ordered delivery waits for that, or one host would replay a key while another goes on with it.
 */
export class Resets {
  readonly #leader: LeaderContext;
  readonly #coordinator: GroupCoordinator;
  /** The subscriptions and hosts for which `#forward` is running. */
  readonly #forwarding = new Set<string>();

  constructor(leader: LeaderContext, coordinator: GroupCoordinator) {
    this.#leader = leader;
    this.#coordinator = coordinator;
    for (const subscription of leader.leadership.state.subscriptions.all()) this.#forwardToAwaited(subscription);
  }

  /** The reply has no queues if the consumer group has not consumed the topic here. */
  async reset({ sharedForMs, ...request }: Omit<ResetRequest, "header">, rewindOnly: boolean): Promise<ResetReply> {
    const { state, wallMs } = this.#leader.leadership;
    const { topic, requestId, to, queueId } = request;
    const atMs = Math.ceil(wallMs);
    let sharing: Sharing = { forwarded: false };
    if (state.format >= GENERATIONS_FORMAT && (state.topics.get(topic)?.topic?.shards.length ?? 0) > 1) {
      // An offset means nothing on another host, which might refuse it for ever.
      const isShared = sharedForMs !== undefined && queueId === undefined && to?.at?.$case !== "offset";
      const shared = { requestId, number: atMs, to, rewindOnly, atMs, forMs: sharedForMs ?? 0 };
      sharing = isShared ? { ...sharing, shared } : { ...sharing, atMs };
    }
    return { queues: await this.#commit(request, rewindOnly, sharing) };
  }

  /** The caller must have passed the read barrier. */
  async acceptForwarded({ reset, ageMs, ...name }: Omit<ForwardResetRequest, "header">): Promise<EmptyReply> {
    const { state, wallMs } = this.#leader.leadership;
    if (reset === undefined || reset.number > LIMITS.timeMs) throw invalid("the reset is missing or impossible");
    // Without generations, no key has moved between this broker group and the caller.
    if (state.format < GENERATIONS_FORMAT || !supersedes(reset, state.subscriptions.get(name)?.sharedReset)) return {};
    const shared = { ...reset, atMs: Math.max(0, Math.ceil(wallMs) - ageMs) };
    // A reset that comes after its caller has given up must undo nothing that has happened since it was asked for.
    const lateFromMs = ageMs + CALL_TIMEOUT_MS > reset.forMs ? shared.atMs : Infinity;
    const skips = lateFromMs < Infinity && reset.to?.at?.value === "last";
    const to = skips ? { at: { $case: "timeMs", value: lateFromMs } as const } : reset.to;
    const request = { ...name, requestId: reset.requestId, to, consumerId: "" };
    await this.#commit(request, reset.rewindOnly, { shared, forwarded: true }, lateFromMs);
    return {};
  }

  /** It leaves out the queues that have had a reset of their own since `exceptSinceMs`. */
  async #commit(
    request: Request,
    rewindOnly: boolean,
    sharing: Sharing,
    exceptSinceMs: number = Infinity,
  ): Promise<ResetQueue[]> {
    const { leadership, reader } = this.#leader;
    const { group, topic, instance, to, consumerId, requestId } = request;
    checkName("request id", requestId);
    if (consumerId !== "") checkName("consumer id", consumerId);
    const { subscriptions, topics } = leadership.state;
    const names = subscriptions
      .ofGroup(group)
      .filter(
        (each) => each.topic === topic && each.instance === (instance ?? each.instance) && each.queues.length > 0,
      );
    if (names.length === 0) return [];
    const offsets: QueueOffset[] = [];
    for (const queueId of request.queueId === undefined ? topics.endsOf(topic).keys() : [request.queueId]) {
      offsets.push({ queueId, offset: await reader.offsetOf(reader.queue(topic, queueId), to) });
    }
    const wasResized = (topics.get(topic)?.versions.length ?? 0) > 1;
    const commit = (name: SubscriptionName): Promise<ResetQueue[] | Refused> => {
      // Consuming only moves progress forward, so a queue that is past the target now is still past it when it is reset.
      // After a resize, one that is just at the target is reset too, since what it has in flight must follow the replay.
      const isPast = ({ queueId, offset }: QueueOffset): boolean => {
        const queue = subscriptions.queues(name)[queueId];
        return offset < ((queue?.client ? queue.clientOffset : queue?.committedOffset) ?? 0) + Number(wasResized);
      };
      const isKept = ({ queueId }: QueueOffset): boolean =>
        (subscriptions.get(name)?.resetAtMs[queueId] ?? 0) > exceptSinceMs;
      const moved = new Set(offsets.filter((target) => (!rewindOnly || isPast(target)) && !isKept(target)));
      const value = { group, topic, instance: name.instance, offsets: [...moved], consumerId, requestId, ...sharing };
      return leadership.commitThen({ $case: "resetProgress", value }, (result) => {
        if (result.kind === "refused") return result;
        this.#coordinator.find(name)?.rebalance();
        const queues = subscriptions.queues(name);
        // A repeated request changes nothing, and a queue's end may have moved meanwhile. So report the logged offsets.
        return offsets.map((target) => {
          const { queueId } = target;
          const { resetOffset = 0, committedOffset = 0, resetEpoch: epoch = 0 } = queues[queueId] ?? {};
          return { queueId, offset: moved.has(target) ? resetOffset : committedOffset, instance: name.instance, epoch };
        });
      });
    };
    const results = await Promise.all(names.map(commit)).finally(() => {
      for (const name of names) this.#forwardToAwaited(name);
    });
    return results.flatMap((result) => {
      if ("kind" in result) throw errorOf(result);
      return result;
    });
  }

  #awaitedHosts(name: SubscriptionName): string[] {
    return this.#leader.leadership.state.subscriptions.get(name)?.awaitedHosts ?? [];
  }

  #forwardToAwaited({ group, topic, instance }: SubscriptionName): void {
    const name = { group, topic, instance };
    for (const host of this.#awaitedHosts(name))
      if (!this.#forwarding.has(`${keyOf(name)}/${host}`))
        inBackground(this.#forward(name, host), this.#leader.context.halt);
  }

  async #forward(name: SubscriptionName, brokerName: string): Promise<void> {
    const { context, leadership } = this.#leader;
    const startedAtMs = context.clock.now();
    this.#forwarding.add(`${keyOf(name)}/${brokerName}`);
    for (let failures = 0; this.#awaitedHosts(name).includes(brokerName);) {
      const reset = leadership.state.subscriptions.get(name)?.sharedReset;
      if (reset === undefined) break;
      try {
        await this.#send(name, brokerName, reset);
        await leadership.commit({ $case: "confirmReset", value: { ...name, requestId: reset.requestId, brokerName } });
      } catch (error) {
        leadership.assertActive();
        const details = { ...name, brokerName, cause: messageOf(error) };
        if (failures++ === 0) context.log.warn(details, "a reset of a consumer group waits for another broker group");
        if (!(await leadership.sleep(retryDelayMs(context.clock.now() - startedAtMs)))) return;
      }
    }
    this.#forwarding.delete(`${keyOf(name)}/${brokerName}`);
  }

  async #send(name: SubscriptionName, brokerName: string, reset: SharedReset): Promise<void> {
    const { leadership, brokerGroups } = this.#leader;
    const ageMs = Math.max(0, Math.ceil(leadership.wallMs) - reset.atMs);
    await brokerGroups
      .call(
        brokerName,
        OperatorDefinition.methods.forwardReset,
        (header) => ({ header, ...name, reset, ageMs }),
        CALL_TIMEOUT_MS,
      )
      // A leader of release 0.1.0 has no keys that have moved.
      .catch((error: unknown) => (toOrdoError(error).code === "UNSUPPORTED_VERSION" ? {} : Promise.reject(error)));
  }
}
