import {
  type ChangeTopic,
  isHostedBy,
  LIMITS,
  messageOf,
  OperatorDefinition,
  OrdoError,
  type PrepareTopicReply,
  sameRetention,
  sameSettings,
  toErrorCode,
  toOrdoError,
  type Topic,
  type UpdateTopicReply,
  type UpdateTopicRequest,
} from "@ordomq/protocol";
import { withCapacityLock } from "../leader/capacity.js";
import type { LeaderContext } from "../leader/leader-context.js";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import { errorOf } from "../state/result.js";
import { refusalOfChange } from "../state/topic-change.js";
import { nextCopy, type Reports, safeShards } from "./plan-topic-change.js";
import { HOSTS_TIMEOUT_MS, type PrepareRequest, prepareTopicChange, stillChanging } from "./prepare-topic-change.js";
import { TopicExchange } from "./topic-exchange.js";
import { requireRetentionFormat } from "./topic-retention.js";
import { checkTopicCapacity, validateTopic } from "./validate-topic.js";

const { methods } = OperatorDefinition;

type Request = Omit<UpdateTopicRequest, "header">;
type Change = ChangeTopic & { readonly topic: Topic };
type Proposal = Omit<PrepareRequest, "subscribers"> & {
  readonly current: Topic;
  readonly change: Change;
};

/** What a change needs of the leader's other services. */
export interface TopicChangeHooks {
  /** Called as a change is applied, before any later entry is. */
  onChanged(topic: string): void;
  /** Throws unless the consumer group exists here, or may be created on demand. */
  requireGroup(group: string): Promise<void>;
}

/**
 * Changes a topic in all its broker groups, while it takes sends. The first of its hosts is the coordinator, so changes
 * happen one at a time. The coordinator asks every host whether it can take the change, and then logs it. From then on
 * the change only rolls forward, through `TopicExchange`.
 */
export class TopicChanges {
  readonly exchange: TopicExchange;
  readonly #leader: LeaderContext;
  readonly #logFormat: LogFormatGate;
  readonly #hooks: TopicChangeHooks;

  constructor(leader: LeaderContext, logFormat: LogFormatGate, hooks: TopicChangeHooks) {
    this.exchange = new TopicExchange(leader, logFormat, (topic) => hooks.onChanged(topic));
    this.#leader = leader;
    this.#logFormat = logFormat;
    this.#hooks = hooks;
  }

  get #brokerName(): string {
    return this.#leader.context.config.brokerName;
  }

  /** Resolves once every host has the change. */
  async update(request: Request): Promise<UpdateTopicReply> {
    const { force = false, allowReorder = false } = request.change ?? {};
    const change = {
      topic: { ...validateTopic(request.change?.topic, null), open: true, paused: false },
      force,
      allowReorder,
    };
    try {
      await this.#logFormat.require("adoptTopic");
    } catch (error) {
      if (request.keepHistory || !this.#staysHere(change.topic)) throw error;
      await requireRetentionFormat(this.#logFormat, change.topic, this.#brokerName);
      return this.#updateInOldFormat(change, request.dryRun);
    }
    const current = await this.#find(change.topic.name);
    change.topic.creationId = current.creationId;
    // A caller that names no retention may not even know of it.
    if (request.change?.topic?.retention === undefined) change.topic.retention = current.retention;
    const gone = force ? await this.#goneHosts(current, change.topic) : [];
    const coordinator = [...current.shards, ...change.topic.shards].find(
      ({ brokerName }) => !gone.includes(brokerName),
    );
    const { brokerName = this.#brokerName } = coordinator ?? {};
    if (brokerName === this.#brokerName) {
      const proposal = { current, change, gone, dryRun: request.dryRun };
      const coordinate = (): Promise<Topic> => this.#coordinate(proposal, request.keepHistory);
      if (request.dryRun) return { topic: await coordinate() };
      const topic = await this.#leader.locks.runExclusive([`change of ${current.name}`], coordinate);
      return topic === current || sameSettings(topic, change.topic) ? { topic } : this.#hideRetired(request, topic);
    }
    if (request.forwarded) throw stillChanging(current.name, [brokerName]);
    const forwarded = { ...request, forwarded: true };
    return this.#leader.brokerGroups.call(
      brokerName,
      methods.updateTopic,
      (header) => ({ ...forwarded, header }),
      HOSTS_TIMEOUT_MS,
    );
  }

  /** Throws if this broker group cannot take the change. The caller must have passed the read barrier. */
  prepare(request: PrepareRequest): Promise<PrepareTopicReply> {
    const requireGroup = (group: string): Promise<void> => this.#hooks.requireGroup(group);
    const parts = { leader: this.#leader, logFormat: this.#logFormat, exchange: this.exchange, requireGroup };
    return prepareTopicChange(parts, request);
  }

  /** Resolves with the next revision once every host has it, or with the present one if there is nothing to change. */
  async #coordinate(proposal: Proposal, keepHistory: boolean): Promise<Topic> {
    const { current, change, dryRun } = proposal;
    const { topic: wanted, force } = change;
    const reports = await this.#prepareAll(proposal);
    await this.#checkCurrent(current, wanted, reports);
    const rules = { force, keepHistory: keepHistory || current.order === "strict" };
    const hiding = [...reports.values()].find((report) => report.hidesUnconsumed)?.hidesUnconsumed;
    if (hiding !== undefined && !force && !rules.keepHistory)
      throw new OrdoError(toErrorCode(hiding.code), hiding.message);
    const planned = { ...wanted, shards: safeShards(current, wanted, reports, rules) };
    const isDone = ({ copy }: PrepareTopicReply): boolean =>
      copy?.topic?.open === true && sameSettings(copy.topic, planned);
    if ([...reports.values()].every(isDone)) return current;
    const own = { ...this.exchange.copyOf(current.name), topic: current };
    const copy = nextCopy(own, planned, reports, this.#leader.leadership.wallMs);
    // A dead host must be removable even then, at the price of the order of the oldest messages.
    if (force) copy.versions = copy.versions.slice(-LIMITS.queueMapVersions);
    if (copy.versions.length > LIMITS.queueMapVersions) {
      const problem = `topic ${current.name} has messages from ${LIMITS.queueMapVersions} queue maps`;
      throw new OrdoError("LIMIT_EXCEEDED", `${problem}; it can be resized again once the oldest have expired`);
    }
    if (dryRun) return planned;
    await this.exchange.decide(copy);
    const awaited = await this.exchange.awaitHosts(current.name, HOSTS_TIMEOUT_MS);
    if (awaited.length > 0) throw stillChanging(current.name, awaited);
    await this.#notifyFormerHosts(planned, reports);
    return copy.topic ?? planned;
  }

  /** Hides the queues whose sends the last revision has ended. They stay readable if they have got a message since. */
  async #hideRetired(request: Request, topic: Topic): Promise<UpdateTopicReply> {
    try {
      return await this.update({ ...request, forwarded: false });
    } catch (error) {
      if (["NOT_DRAINED", "TOPIC_CONFLICT"].includes(toOrdoError(error).code)) return { topic };
      throw error;
    }
  }

  /** The new hosts are asked second, since they must have room for the subscriptions of the present ones. */
  async #prepareAll(proposal: Proposal): Promise<Reports> {
    const { current, change, gone } = proposal;
    const reports = new Map<string, PrepareTopicReply>();
    for (const { shards } of [current, change.topic]) {
      const known = [...reports.values()].flatMap(({ copy }) => copy?.subscribers ?? []);
      const request = {
        ...proposal,
        subscribers: [...new Map(known.map((each) => [`${each.group}/${each.instance}`, each])).values()],
      };
      const names = shards
        .map(({ brokerName }) => brokerName)
        .filter((name) => !reports.has(name) && !gone.includes(name));
      await Promise.all(names.map(async (name) => reports.set(name, await this.#prepareOn(name, request))));
    }
    return reports;
  }

  /** A caller whose dry run fails has changed nothing, so it is told at once of a host that does not answer. */
  async #prepareOn(brokerName: string, request: PrepareRequest): Promise<PrepareTopicReply> {
    if (brokerName === this.#brokerName) return this.prepare(request);
    try {
      return await this.#leader.brokerGroups.call(
        brokerName,
        methods.prepareTopic,
        (header) => ({ ...request, header }),
        HOSTS_TIMEOUT_MS,
      );
    } catch (error) {
      if (!request.dryRun || toOrdoError(error).code !== "UNAVAILABLE") throw error;
      throw new OrdoError(
        "DEADLINE_EXCEEDED",
        `${this.#brokerName} cannot prepare the change with ${brokerName}: ${messageOf(error)}`,
      );
    }
  }

  /**
   * Throws unless every host has the revision of `current`, and the caller has planned on that one. A host that skipped
   * a queue map could go on taking keys that a later one has moved again.
   */
  async #checkCurrent(current: Topic, wanted: Topic, reports: Reports): Promise<void> {
    for (const [brokerName, { copy }] of reports) {
      const theirs = copy?.topic;
      if (theirs === undefined || theirs.revision === current.revision || !isHostedBy(current, brokerName)) continue;
      if (theirs.revision < current.revision && brokerName !== this.#brokerName)
        await this.exchange.notify(brokerName, current.name);
      else await this.exchange.catchUp(theirs.revision > current.revision ? theirs : current);
      throw stillChanging(current.name, [theirs.revision > current.revision ? this.#brokerName : brokerName]);
    }
    // A repeated request finds its own change, which may still have read queues to hide.
    if (
      wanted.revision > current.revision ||
      (wanted.queueMapId === current.queueMapId &&
        wanted.perm === current.perm &&
        sameRetention(wanted.retention, current.retention))
    )
      return;
    throw new OrdoError("TOPIC_CONFLICT", `topic ${current.name} was changed on ${this.#brokerName} meanwhile`);
  }

  /** A former host has no queues left to hand over. If it misses this, a name server tells it. */
  async #notifyFormerHosts(topic: Topic, reports: Reports): Promise<void> {
    const former = [...reports.keys()].filter((name) => name !== this.#brokerName && !isHostedBy(topic, name));
    const warn = (error: unknown): void =>
      this.#leader.context.log.warn(
        { topic: topic.name, cause: messageOf(error) },
        "cannot tell a topic's former host",
      );
    await Promise.all(former.map((name) => this.exchange.notify(name, topic.name).catch(warn)));
  }

  async #find(name: string): Promise<Topic> {
    const { context, leadership, brokerGroups } = this.#leader;
    const { topics } = leadership.state;
    const own = topics.get(name)?.topic;
    if (own !== undefined && isHostedBy(own, this.#brokerName)) return own;
    const { topic } = await brokerGroups.use((cluster) =>
      cluster.topics.askLeaders(name, context.clock.now() + HOSTS_TIMEOUT_MS),
    );
    if (topic === undefined) throw errorOf(topics.notFound(name));
    return topic;
  }

  /** The hosts that a forced change takes off the topic, and that are not registered. */
  async #goneHosts(current: Topic, wanted: Topic): Promise<string[]> {
    const { context, brokerGroups } = this.#leader;
    const removed = current.shards
      .map(({ brokerName }) => brokerName)
      .filter((name) => name !== this.#brokerName && !isHostedBy(wanted, name));
    if (removed.length === 0) return [];
    const registered = await brokerGroups.use(({ directory }) =>
      directory.registeredGroups(context.clock.now() + HOSTS_TIMEOUT_MS),
    );
    return removed.filter((name) => !registered.some((group) => group.name === name));
  }

  #staysHere(wanted: Topic): boolean {
    const before = this.#leader.leadership.state.topics.get(wanted.name)?.topic;
    return [before, wanted].every((topic) => topic?.shards.length === 1 && isHostedBy(topic, this.#brokerName));
  }

  /** While an upgrade is under way, a topic of this broker group alone can still get the changes that move no key. */
  async #updateInOldFormat(change: Change, dryRun: boolean): Promise<UpdateTopicReply> {
    const { leadership } = this.#leader;
    await this.#logFormat.require("changeTopic");
    return withCapacityLock(this.#leader, async () => {
      checkTopicCapacity(leadership.state, change.topic);
      const result = dryRun
        ? refusalOfChange(leadership.state, change)
        : await leadership.commitThen({ $case: "changeTopic", value: change }, (applied) => {
            this.#hooks.onChanged(change.topic.name);
            return applied;
          });
      if (result?.kind === "refused") throw errorOf(result);
      return { topic: change.topic };
    });
  }
}
