/** Finds the topics that consumers emit to, in this broker group or in others, and says whether they take messages. */
import {
  BrokerDefinition,
  type EmitTarget,
  newestTopic,
  OrdoError,
  PERM,
  type Refusal,
  type RequestHeader,
  toErrorCode,
  type Topic,
  writeHostsOf,
} from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import { formatOf } from "../state/command.js";

/** What other broker groups have said is used for this long. It is refreshed in the background from half that age on. */
const CACHE_MS = 4000;
const ANSWER_WAIT_MS = 1000;
const MAX_CACHED = 10_000;

export interface Target {
  readonly topic: Topic;
  /** The lowest `maxMessageSize` of this broker group and of the topic's hosts. */
  readonly maxBodyBytes: number;
  /** Why the topic takes no messages at present. */
  readonly refusal: OrdoError | null;
}

interface Cached {
  readonly target: Target;
  readonly atMs: number;
  /** What this broker group's own state said of the topic then. */
  readonly ownView: string;
}

/** Stands for the answer of a leader whose release has no emit. It does not say whether the topic exists. */
class TooOld implements EmitTarget {
  readonly topic = undefined;
  readonly maxBodyBytes = Infinity;
  readonly refusal: Refusal;

  constructor(brokerName: string) {
    const message = `the leader of ${brokerName} runs a release without emit; upgrade its broker group`;
    this.refusal = { code: "UNSUPPORTED_VERSION", message };
  }
}

export class EmitTargets {
  readonly #leader: LeaderContext;
  readonly #cached = new Map<string, Cached>();
  readonly #lookUps = new Map<string, Promise<Target>>();

  constructor(leader: LeaderContext) {
    this.#leader = leader;
  }

  /** What this broker group alone knows of the topic. */
  describe(name: string): EmitTarget {
    const { leadership, context } = this.#leader;
    const { topics } = leadership.state;
    const { revision = 0, atMs } = topics.deletionOf(name) ?? {};
    return {
      topic: topics.get(name)?.topic,
      maxBodyBytes: context.config.maxBodyBytes,
      refusal: this.#ownRefusal(),
      deletion: atMs === undefined ? undefined : { revision, ageMs: Math.max(0, Math.ceil(leadership.wallMs - atMs)) },
    };
  }

  /** Adds to `answers` what each of the broker groups that it lacks says of the topic, or null if one does not answer. */
  async askEach(brokerNames: readonly string[], name: string, answers: Map<string, EmitTarget | null>): Promise<void> {
    const unasked = [...new Set(brokerNames)].filter((brokerName) => !answers.has(brokerName));
    await Promise.all(unasked.map(async (brokerName) => answers.set(brokerName, await this.#ask(brokerName, name))));
  }

  /** Whether all the topic's write queues are in this broker group. */
  isLocal(topic: Topic): boolean {
    const { brokerName } = this.#leader.context.config;
    return topic.shards.every((shard) => (shard.brokerName === brokerName) === shard.queues > 0);
  }

  /** Returns undefined if `find` must ask other broker groups. */
  known(name: string): Target | undefined {
    const { leadership, context } = this.#leader;
    const { topics } = leadership.state;
    const own = topics.get(name)?.topic;
    if (own?.open === true && this.isLocal(own))
      return this.#targetOf(own, new Map([[topics.brokerName, this.describe(name)]]));
    const cached = this.#cached.get(name);
    if (cached === undefined) return undefined;
    const ageMs = context.clock.now() - cached.atMs;
    if (ageMs >= CACHE_MS || cached.ownView !== this.#ownViewOf(cached.target.topic)) return undefined;
    // If the refresh fails, the cached answer runs out, and the next caller of `find` gets the error.
    if (ageMs >= CACHE_MS / 2 && !this.#lookUps.has(name)) this.#sharedLookUp(name).catch(() => {});
    return cached.target;
  }

  /**
   * Rejects with `TOPIC_NOT_FOUND` only if every broker group that may have the topic has denied it, and with
   * `UNAVAILABLE` if that cannot be told. The answer is no older than the call.
   */
  async find(name: string): Promise<Target> {
    const own = this.#leader.leadership.state.topics.get(name)?.topic;
    const local = own !== undefined && this.isLocal(own) ? this.known(name) : undefined;
    if (local !== undefined) return local;
    await this.#lookUps.get(name)?.catch(() => {});
    return this.#sharedLookUp(name);
  }

  /** A change of this means that the topic has been changed or deleted. */
  #ownViewOf(topic: Topic): string {
    const { topics } = this.#leader.leadership.state;
    return `${topics.get(topic.name)?.topic?.revision}/${topics.wasDeleted(topic)}`;
  }

  #sharedLookUp(name: string): Promise<Target> {
    let lookUp = this.#lookUps.get(name);
    if (lookUp === undefined) {
      lookUp = this.#lookUpAndCache(name).finally(() => this.#lookUps.delete(name));
      this.#lookUps.set(name, lookUp);
    }
    return lookUp;
  }

  async #lookUpAndCache(name: string): Promise<Target> {
    const { context, leadership } = this.#leader;
    try {
      const target = await this.#lookUp(name);
      this.#cached.delete(name);
      this.#cached.set(name, { target, atMs: context.clock.now(), ownView: this.#ownViewOf(target.topic) });
      const [oldest = ""] = this.#cached.keys();
      if (this.#cached.size > MAX_CACHED) this.#cached.delete(oldest);
      return target;
    } catch (error) {
      leadership.assertActive();
      if (!(error instanceof OrdoError)) throw error;
      if (error.code !== "TOPIC_NOT_FOUND")
        throw new OrdoError("UNAVAILABLE", `cannot find topic ${name}: ${error.message}`);
      this.#cached.delete(name);
      throw error;
    }
  }

  async #lookUp(name: string): Promise<Target> {
    const { context, leadership, brokerGroups } = this.#leader;
    const { topics, outbox } = leadership.state;
    const { nameServers, directory } = brokerGroups.cluster;
    const answers = new Map<string, EmitTarget | null>();
    const hintOf = (copies: readonly (Topic | undefined)[]): Topic | undefined =>
      newestOpen(copies.filter((copy) => copy !== undefined && !topics.wasDeleted(copy)));
    const cannotTell = (host: string): boolean => answers.get(host) === null || answers.get(host) instanceof TooOld;
    // A broker group that missed a deletion may still have a record of the topic, which all its hosts then deny.
    const isDenied = (host: string): boolean =>
      answers.has(host) && !cannotTell(host) && answers.get(host)?.topic === undefined;
    const newestAnswer = (): Topic | undefined =>
      newestOpen([...answers.values()].map((answer) => answer?.topic).filter((copy) => !hostsOf(copy).every(isDenied)));
    const ask = (hosts: readonly string[]): Promise<void> => this.askEach(hosts, name, answers);
    const remembered = hintOf([topics.get(name)?.topic, this.#cached.get(name)?.target.topic]);
    const awaitedHosts = outbox.get(name)?.hosts ?? [];
    let hint = remembered ?? hintOf([(await nameServers.route(name))?.topic]);
    await ask([...hostsOf(hint), ...awaitedHosts]);
    if (hostsOf(remembered).some(cannotTell)) {
      // The topic may have left that host long ago. The route wins a tie, since it is then of a new topic of that name.
      hint = hintOf([(await nameServers.route(name).catch(() => null))?.topic, remembered]);
      await ask(hostsOf(hint));
    }
    // The outbox holds the messages for a topic whose hosts are down, so what was last known of it will do.
    if (newestAnswer() === undefined && hint !== undefined && hostsOf(hint).some(cannotTell))
      return this.#targetOf(hint, answers);
    if (newestAnswer() === undefined) {
      const registered = await directory.registeredGroups(context.clock.now() + ANSWER_WAIT_MS);
      await ask([topics.brokerName, ...registered.map((group) => group.name)]);
    }
    await ask(hostsOf(newestAnswer()));
    const topic = newestAnswer();
    if (topic !== undefined) return this.#targetOf(topic, answers);
    const [silent] = [...answers].find(([, answer]) => answer === null) ?? [];
    if (silent !== undefined) throw new OrdoError("UNAVAILABLE", directory.group(silent).problem);
    // Waiting messages are dropped only once their hosts have denied the topic.
    const tooOld = awaitedHosts.find(cannotTell);
    if (tooOld !== undefined) throw new OrdoError("UNAVAILABLE", new TooOld(tooOld).refusal.message);
    throw new OrdoError("TOPIC_NOT_FOUND", `topic ${name} does not exist`);
  }

  /** Resolves with null if the broker group does not answer. */
  async #ask(brokerName: string, topic: string): Promise<EmitTarget | null> {
    const { context, leadership, brokerGroups } = this.#leader;
    if (brokerName === context.config.brokerName) return this.describe(topic);
    const request = (header: RequestHeader): { header: RequestHeader; topic: string } => ({ header, topic });
    try {
      return await brokerGroups.call(brokerName, BrokerDefinition.methods.describeEmitTarget, request, ANSWER_WAIT_MS);
    } catch (error) {
      leadership.assertActive();
      return error instanceof OrdoError && error.code === "UNSUPPORTED_VERSION" ? new TooOld(brokerName) : null;
    }
  }

  /** While only some of its hosts refuse messages, the topic counts as writable, and the outbox waits for them. */
  #targetOf(topic: Topic, answers: ReadonlyMap<string, EmitTarget | null>): Target {
    const ofHosts = writeHostsOf(topic).map((host) => answers.get(host));
    const limits = ofHosts.map((answer) => answer?.maxBodyBytes ?? Infinity);
    const maxBodyBytes = Math.min(this.#leader.context.config.maxBodyBytes, ...limits);
    let refusal = ofHosts.every((answer) => answer?.refusal !== undefined) ? ofHosts[0]?.refusal : undefined;
    if ((topic.perm & PERM.write) === 0 || ofHosts.length === 0)
      refusal = { code: "NOT_WRITABLE", message: `topic ${topic.name} is write-protected` };
    return { topic, maxBodyBytes, refusal: refusal ? new OrdoError(toErrorCode(refusal.code), refusal.message) : null };
  }

  #ownRefusal(): Refusal | undefined {
    const { leadership, context } = this.#leader;
    const { brokerName, permission } = context.config;
    const format = formatOf("ackAndEmit");
    if (leadership.state.format < format) {
      const message = `broker group ${brokerName} takes emitted messages only once all its members use log format ${format}`;
      return { code: "UNSUPPORTED_VERSION", message };
    }
    if (!leadership.state.writeProtected && (permission & PERM.write) !== 0) return undefined;
    return { code: "NOT_WRITABLE", message: `broker group ${brokerName} is write-protected` };
  }
}

export function hostsOf(topic: Topic | undefined): string[] {
  return topic?.shards.map(({ brokerName }) => brokerName) ?? [];
}

function newestOpen(copies: readonly (Topic | undefined)[]): Topic | undefined {
  return newestTopic(copies.flatMap((copy) => (copy?.open === true ? copy : [])));
}
