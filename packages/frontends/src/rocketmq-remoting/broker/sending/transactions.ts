import { groupPermission, type Permission, topicPermission } from "@ordomq/auth";
import { classicProducerGroup, invalid, LIMITS, messageOf, quoted } from "@ordomq/protocol";
import { integerField, recordIdOf, type Reply, SYS_FLAG, textField } from "@ordomq/rocketmq";
import { ThrottledLogger } from "@ordomq/transport";
import { LRUCache } from "lru-cache";
import type { Call } from "../../handler.js";
import type { RemotingContext } from "../context.js";
import { SCHEDULED_QUEUE } from "../messages/physical-offset.js";
import type { TopicMessages } from "../messages/topic-messages.js";

/** The producer waits for no answer. A decision that is lost even so is asked for again by a check. */
const DECIDE_TIMEOUT_MS = 30_000;

/** What the SDK's producers need too, in order to answer for a producer group. */
export function toDecide(group: string): Permission {
  return groupPermission(group, "PUB", "SUB");
}

/**
 * Commits and rolls back transactions. A producer names one by its message's id and the two offsets that it was given.
 * One of them is the number of the pending id, and their difference tells the topic, which Java 4.9 and Go do not send.
 */
export class Transactions {
  readonly #context: RemotingContext;
  readonly #log: ThrottledLogger;
  /** By the physical offset of a topic's scheduled message with the number 0. */
  readonly #topics = new LRUCache<number, string>({ max: LIMITS.producerTopics });

  constructor(context: RemotingContext) {
    this.#context = context;
    this.#log = new ThrottledLogger(context.log);
  }

  /** Saves a listing of all topics when a transaction of this one ends. */
  remember(topic: string, messages: TopicMessages): void {
    this.#topics.set(messages.physicalOffsetOf(SCHEDULED_QUEUE, 0), topic);
  }

  /** The producer would never see an error, so it is logged. */
  end(call: Call): Promise<Reply> {
    return this.#decide(call).catch((error: unknown) => {
      this.#log.warn(
        { client: call.connection.peer, cause: messageOf(error) },
        "a producer's decision has had no effect",
      );
      throw error;
    });
  }

  async #decide({ request, principal }: Call): Promise<Reply> {
    const { clock, cluster } = this.#context;
    const deadlineAtMs = clock.now() + DECIDE_TIMEOUT_MS;
    const decision = integerField(request, "commitOrRollback");
    if (decision !== SYS_FLAG.committed && decision !== SYS_FLAG.rolledBack) return {};
    const ownId = textField(request, "transactionId", "") || textField(request, "msgId");
    const pendingNumber = integerField(request, "tranStateTableOffset");
    const topic = await this.#topicOf(integerField(request, "commitLogOffset"), pendingNumber, deadlineAtMs);
    if (topic === undefined) throw invalid(`no topic of this broker group has transaction ${quoted(ownId)}`);
    principal.check([topicPermission(topic, "PUB")]);
    const release = decision === SYS_FLAG.committed;
    const transactionGroup = classicProducerGroup(textField(request, "producerGroup"));
    const messageId = recordIdOf(ownId, pendingNumber);
    const { outcome } = await cluster.ownBrokerGroup.decide(
      { topic, messageId, transactionGroup, release },
      deadlineAtMs,
    );
    if (outcome === (release ? "released" : "discarded")) return {};
    if (outcome === undefined) throw invalid(`topic ${topic} has no transaction ${quoted(ownId)}`);
    throw invalid(`transaction ${quoted(ownId)} was ${release ? "rolled back" : "committed"} first, and that is final`);
  }

  async #topicOf(physicalOffset: number, pendingNumber: number, deadlineAtMs: number): Promise<string | undefined> {
    const { cluster, messages } = this.#context;
    const difference = physicalOffset - pendingNumber;
    const base = difference < 0 ? difference + 2 ** 53 : difference;
    if (this.#topics.has(base)) return this.#topics.get(base);
    const { topics } = await cluster.ownBrokerGroup.listTopics({}, deadlineAtMs);
    const name = topics.find((topic) => messages.offsetsOf(topic).of(SCHEDULED_QUEUE, 0) === base)?.name;
    if (name !== undefined) this.#topics.set(base, name);
    return name;
  }
}
