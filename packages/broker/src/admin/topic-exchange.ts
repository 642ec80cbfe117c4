import {
  type ExchangeTopicRequest,
  isHostedBy,
  messageOf,
  OperatorDefinition,
  OrdoError,
  type Topic,
  type TopicCopy,
} from "@ordomq/protocol";
import { retryDelayMs } from "@ordomq/routing";
import { Condition } from "@ordomq/runtime";
import { withCapacityLock } from "../leader/capacity.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { inBackground } from "../leader/leadership.js";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import { versionsOf } from "../state/generations.js";
import { errorOf } from "../state/result.js";
import { UNKNOWN_HOSTS } from "../state/topic-commands.js";
import { loggableTopic } from "./topic-retention.js";
import { checkTopicCapacity, validateCopy, validateSubscribers } from "./validate-topic.js";

const CALL_TIMEOUT_MS = 3000;
/** A broker that has lost a name server tries it again every second. */
const REGISTRATION_MS = 2000;

/**
 * Brings a change of a topic from the broker group that has logged it to the others. The log says which hosts have yet
 * to confirm it, so any later leader goes on with it, and nothing depends on the caller who asked for the change.
 */
export class TopicExchange {
  readonly #leader: LeaderContext;
  readonly #logFormat: LogFormatGate;
  readonly #onChanged: (topic: string) => void;
  readonly #confirmed: Condition;
  /** The topics and hosts for which `#confirm` is running. */
  readonly #confirming = new Set<string>();
  /** Resolves once a name server has been up for long enough to have heard from every broker that can reach it. */
  #settling: Promise<void> | null = null;

  /** `onChanged` is called as a change is applied, before any later entry is. */
  constructor(leader: LeaderContext, logFormat: LogFormatGate, onChanged: (topic: string) => void) {
    this.#leader = leader;
    this.#logFormat = logFormat;
    this.#onChanged = onChanged;
    this.#confirmed = new Condition(leader.context.clock);
    for (const { topic, awaitedHosts } of leader.leadership.state.topics.all())
      if (awaitedHosts.length > 0) this.#confirmAwaited(topic?.name ?? "");
  }

  copyOf(name: string): TopicCopy {
    const { topics, subscriptions } = this.#leader.leadership.state;
    const hosted = topics.get(name);
    const subscribers = subscriptions.ofTopic(name).map(({ group, instance }) => ({ group, instance }));
    return { topic: hosted?.topic, versions: hosted === undefined ? [] : versionsOf(hosted), subscribers };
  }

  /** Answers another host. The caller must have passed the read barrier. */
  async exchange({ topic: name, copy }: Omit<ExchangeTopicRequest, "header">): Promise<TopicCopy> {
    if (copy?.topic?.name === name) await this.#adoptIfNewer(copy);
    return this.copyOf(name);
  }

  /** Logs a change that this broker group has decided, and begins to bring it to the other hosts. */
  decide(copy: TopicCopy): Promise<void> {
    return this.#adopt(copy, true);
  }

  /** Resolves with the hosts that have still not confirmed the topic's revision when the time is up. */
  async awaitHosts(name: string, timeoutMs: number, gone: readonly string[] = []): Promise<string[]> {
    // If a host is gone for good, so may be the only copy of a newer revision.
    const given = gone.length > 0 ? [...gone, UNKNOWN_HOSTS] : [];
    const awaited = (): string[] => this.#awaitedHosts(name).filter((host) => !given.includes(host));
    await this.#confirmed.until(() => awaited().length === 0, timeoutMs);
    return awaited();
  }

  /**
   * Fetches a newer revision from one of its hosts. A broker group has missed one if it was restored from a backup, or
   * was taken off the topic while it was down.
   */
  async catchUp({ name, revision, shards }: Topic): Promise<void> {
    const { context, leadership } = this.#leader;
    const isBehind = (): boolean => revision > (leadership.state.topics.get(name)?.topic?.revision ?? -1);
    let failure: unknown = null;
    for (const { brokerName } of shards) {
      if (isBehind() && brokerName !== context.config.brokerName)
        await this.#exchangeWith(brokerName, name, undefined).catch((error: unknown) => (failure = error));
    }
    if (failure !== null && isBehind()) throw failure;
  }

  /** Makes one attempt to give a broker group this one's copy. */
  async notify(brokerName: string, name: string): Promise<void> {
    await this.#exchangeWith(brokerName, name, this.copyOf(name));
  }

  #awaitedHosts(name: string): readonly string[] {
    return this.#leader.leadership.state.topics.get(name)?.awaitedHosts ?? [];
  }

  async #exchangeWith(brokerName: string, name: string, copy: TopicCopy | undefined): Promise<TopicCopy> {
    const theirs = await this.#leader.brokerGroups.call(
      brokerName,
      OperatorDefinition.methods.exchangeTopic,
      (header) => ({ header, topic: name, copy }),
      CALL_TIMEOUT_MS,
    );
    // Only a host is sure to have the versions that go with its revision.
    if (theirs.topic !== undefined && isHostedBy(theirs.topic, brokerName)) await this.#adoptIfNewer(theirs);
    return theirs;
  }

  /** Fetches any newer revision that is registered. It learns of no subscribers. */
  async #catchUpWithAny(name: string): Promise<[]> {
    const { leadership, brokerGroups } = this.#leader;
    const settle = async (): Promise<void> => {
      await brokerGroups.use(({ directory }) => directory.refresh());
      await leadership.sleep(REGISTRATION_MS);
    };
    await (this.#settling ??= settle().catch((error: unknown) => {
      this.#settling = null;
      throw error;
    }));
    const route = await brokerGroups.use(({ nameServers }) => nameServers.route(name));
    // This broker group registers the topic itself, so a name server that lacks it has not answered, or has just started.
    if (route?.topic !== undefined) await this.catchUp(route.topic);
    else if (leadership.state.topics.get(name)?.topic?.open === true) {
      this.#settling = null;
      throw new OrdoError("UNAVAILABLE", `no name server has a route of topic ${name}`);
    }
    return [];
  }

  async #adoptIfNewer(offered: TopicCopy): Promise<void> {
    const { topics } = this.#leader.leadership.state;
    const copy = validateCopy(offered);
    const isNewer = copy.topic.revision > (topics.get(copy.topic.name)?.topic?.revision ?? -1);
    if (isNewer && !topics.wasDeleted(copy.topic)) await this.#adopt(copy, false);
  }

  async #adopt(offered: TopicCopy, coordinates: boolean): Promise<void> {
    const { leadership, context } = this.#leader;
    const name = offered.topic?.name ?? "";
    await this.#logFormat.require("adoptTopic");
    const topic = offered.topic && (await loggableTopic(this.#logFormat, offered.topic, context.config.brokerName));
    const copy = { ...offered, topic };
    const result = await withCapacityLock(this.#leader, () => {
      // A change that is decided must not be refused any more, so only a topic that is new here has to fit.
      if (copy.topic !== undefined && leadership.state.topics.get(name) === undefined)
        checkTopicCapacity(leadership.state, copy.topic);
      return leadership.commitThen({ $case: "adoptTopic", value: { copy, coordinates } }, (applied) => {
        this.#onChanged(name);
        return applied;
      });
    });
    if (result.kind === "refused") throw errorOf(result);
    this.#confirmAwaited(name);
  }

  #confirmAwaited(name: string): void {
    this.#confirmed.notifyAll();
    for (const host of this.#awaitedHosts(name))
      if (!this.#confirming.has(`${name}/${host}`)) inBackground(this.#confirm(name, host), this.#leader.context.halt);
  }

  async #confirm(topic: string, brokerName: string): Promise<void> {
    const { context, leadership } = this.#leader;
    const startedAtMs = context.clock.now();
    this.#confirming.add(`${topic}/${brokerName}`);
    for (let failures = 0; this.#awaitedHosts(topic).includes(brokerName);) {
      const own = this.copyOf(topic);
      try {
        // A broker group that answers has this revision or a later one, or has deleted the topic.
        const subscribers =
          brokerName === UNKNOWN_HOSTS
            ? await this.#catchUpWithAny(topic)
            : (await this.#exchangeWith(brokerName, topic, own)).subscribers;
        validateSubscribers(subscribers);
        const value = { topic, revision: own.topic?.revision ?? 0, brokerName, subscribers };
        await leadership.commit({ $case: "confirmHost", value });
      } catch (error) {
        leadership.assertActive();
        const details = { topic, brokerName, cause: messageOf(error) };
        if (failures++ === 0) context.log.warn(details, "a change of a topic waits for another broker group");
        if (!(await leadership.sleep(retryDelayMs(context.clock.now() - startedAtMs)))) return;
      }
    }
    this.#confirming.delete(`${topic}/${brokerName}`);
    this.#confirmed.notifyAll();
  }
}
