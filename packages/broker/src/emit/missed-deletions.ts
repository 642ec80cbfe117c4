/** Finds the items of an outbox that were accepted for a topic whose deletion this broker group has missed. */
import { type EmitTarget, isHostedBy, OrdoError, type OutboxItem, type Topic } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import { type EmitTargets, hostsOf } from "./emit-targets.js";

const REGISTRY_WAIT_MS = 1000;

/** The copy of a topic that messages were accepted for, and the time at which they were. */
export type Acceptance = Pick<OutboxItem, "targetRevision" | "targetCreationId" | "hosts" | "addedAtMs">;

/** What each broker group has said of the topic. Null stands for no answer. */
type Answers = ReadonlyMap<string, EmitTarget | null>;

/**
 * A revision alone does not tell a deleted topic from a new one, since a host that never saw the deletion begins again
 * at 0. So messages count as deleted only if some broker group deleted their revision after they were accepted, and no
 * host has kept the topic through that.
 */
export class MissedDeletions {
  readonly #leader: LeaderContext;
  readonly #targets: EmitTargets;

  constructor(leader: LeaderContext, targets: EmitTargets) {
    this.#leader = leader;
    this.#targets = targets;
  }

  /**
   * How many of the leading items are for a topic that was deleted before `present` was created. Rejects with
   * `UNAVAILABLE` if that depends on a host of `present` that does not answer.
   */
  async countDeleted(items: readonly Acceptance[], present: Topic): Promise<number> {
    const firstCurrent = items.findIndex((item) => isFor(item, present));
    const doubtful = firstCurrent < 0 ? [...items] : items.slice(0, firstCurrent);
    if (doubtful.length === 0) return 0;
    // The ages in the answers are counted from this earlier time, so a slow answer can only keep more messages.
    const askedAtMs = this.#leader.leadership.wallMs;
    const answers = await this.#askAround(present.name, [
      ...doubtful.flatMap(({ hosts }) => hosts),
      ...hostsOf(present),
    ]);
    const firstKept = doubtful.findIndex(
      (item) => !wasDeletedSince(item, answers, askedAtMs) || hasSurvived(item, present, answers),
    );
    return firstKept < 0 ? doubtful.length : firstKept;
  }

  /** A deletion goes to every broker group, so the others can stand in for a host that does not answer. */
  async #askAround(topic: string, hosts: readonly string[]): Promise<Answers> {
    const { context, brokerGroups } = this.#leader;
    const answers = new Map<string, EmitTarget | null>();
    await this.#targets.askEach(hosts, topic, answers);
    if (![...answers.values()].includes(null)) return answers;
    // Messages for a topic that was only resized must go on while the name servers are down.
    const registered = await brokerGroups.cluster.directory
      .registeredGroups(context.clock.now() + REGISTRY_WAIT_MS)
      .catch(() => []);
    await this.#targets.askEach(
      registered.map(({ name }) => name),
      topic,
      answers,
    );
    return answers;
  }
}

/**
 * Whether the item is certainly for this topic, whatever the clocks say. Without creation ids, it takes the same hosts
 * and the same revision, since a new topic on the same hosts has a higher one.
 */
export function isFor({ targetRevision, targetCreationId, hosts }: Acceptance, topic: Topic): boolean {
  const { revision, creationId, shards } = topic;
  if (creationId !== undefined && creationId === targetCreationId) return true;
  return (
    targetRevision === revision &&
    hosts.length === shards.length &&
    shards.every(({ brokerName }, i) => brokerName === hosts[i])
  );
}

function wasDeletedSince(item: Acceptance, answers: Answers, askedAtMs: number): boolean {
  return [...answers.values()].some(
    (answer) => hasDeleted(answer, item) && item.addedAtMs < askedAtMs - (answer?.deletion?.ageMs ?? Infinity),
  );
}

/** A forced deletion passes over a host that is down, and the topic is there again when that host returns. */
function hasSurvived(item: Acceptance, present: Topic, answers: Answers): boolean {
  const hosts = item.hosts.filter((host) => isHostedBy(present, host));
  const hasKept = (host: string): boolean =>
    answers.get(host)?.topic !== undefined && !hasDeleted(answers.get(host), item);
  if (hosts.some(hasKept)) return true;
  const silent = hosts.find((host) => answers.get(host) === null);
  if (silent === undefined) return false;
  throw new OrdoError("UNAVAILABLE", `${silent} does not say whether it has deleted topic ${present.name}`);
}

function hasDeleted(answer: EmitTarget | null | undefined, { targetRevision }: Acceptance): boolean {
  return targetRevision <= (answer?.deletion?.revision ?? -1);
}
