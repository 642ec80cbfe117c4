import type { ForwardedSend } from "@ordomq/broker";
import { batchTooLarge, bodyTooLarge, invalid, PENDING_NUMBERS } from "@ordomq/protocol";
import { type Extensions, recordOf } from "@ordomq/rocketmq";
import type { RemotingContext } from "../context.js";
import { type Schedule, scheduleOf } from "./schedule.js";
import { messagesOf, type SentMessage } from "./send-body.js";
import type { SendRequest } from "./send-request.js";
import type { SendTarget } from "./send-targets.js";

/** A smaller record is certain to fit the form in which consumers get it. */
const SMALL_RECORD_BYTES = 4096;

export interface TranslatedSend extends ForwardedSend {
  readonly queue: NonNullable<ForwardedSend["queue"]>;
  /** Set for a delayed or half message. */
  readonly pendingNumber: number | undefined;
}

/** Validates the messages of a send, and translates them into records. */
export class SendTranslator {
  readonly #context: RemotingContext;
  #idPrefix: string | undefined;
  #ids = 0;
  /** Sends arrive in runs from one connection, and `recordOf` encodes the same extensions only once. */
  #last = { peer: "", extensions: {} };

  constructor(context: RemotingContext) {
    this.#context = context;
  }

  /** The body must be uncompressed. Throws an `OrdoError` that says what is wrong with a message. */
  translate(send: SendRequest, body: Buffer, peer: string, target: SendTarget): TranslatedSend {
    const { config, random } = this.#context;
    if (body.length > config.maxBodyBytes) throw bodyTooLarge(body.length, config.maxBodyBytes);
    const messages = messagesOf(send, body);
    const { schedule, classicGroup, firstCheckMs } = this.#scheduleOf(send, messages);
    const pendingNumber = schedule === null ? undefined : Math.floor(random.fraction() * PENDING_NUMBERS);
    const extensions = this.#extensionsOf(peer, { schedule, classicGroup });
    const queueId = send.queueId < 0 ? Math.floor(random.fraction() * target.queues) : send.queueId;
    const messageIds: string[] = [];
    const parts = messages.map(({ properties, body: own, flag }) => {
      const messageId = properties.get("UNIQ_KEY") || this.#newId();
      messageIds.push(messageId);
      const { bornAtMs } = send;
      const record = recordOf({ messageId, properties, body: own, flag, bornAtMs, extensions, pendingNumber });
      if (record.length > SMALL_RECORD_BYTES) target.messages.toStored(record, { queueId, offset: 0, storedAtMs: 0 });
      return record;
    });
    const records = parts.length === 1 && parts[0] !== undefined ? parts[0] : Buffer.concat(parts);
    if (parts.length > 1 && records.length > config.maxBodyBytes)
      throw batchTooLarge(records.length, config.maxBodyBytes);
    const queue = { brokerName: config.brokerName, queueId };
    const { topic } = send;
    return {
      topic,
      messageIds,
      orderKey: undefined,
      records,
      schedule,
      queue,
      classicGroup,
      firstCheckMs,
      pendingNumber,
    };
  }

  #scheduleOf({ properties, producerGroup, isBatch }: SendRequest, messages: readonly SentMessage[]): Schedule {
    const wallMs = this.#context.clock.wallNow();
    const schedule = scheduleOf(properties, producerGroup, wallMs);
    if (!isBatch && messages.length === 1) return schedule;
    const isScheduled = (each: SentMessage): boolean =>
      scheduleOf(each.properties, producerGroup, wallMs).schedule !== null;
    if (schedule.schedule === null && !messages.some(isScheduled)) return schedule;
    throw invalid("a delayed or transactional message must be sent alone, not in a batch");
  }

  #extensionsOf(peer: string, { schedule, classicGroup }: Schedule): Extensions {
    if (peer !== this.#last.peer) this.#last = { peer, extensions: { bornHost: peer.replace("::ffff:", "") } };
    const { extensions } = this.#last;
    if (schedule === "transaction") return { ...extensions, transaction: true, producerGroup: classicGroup };
    return schedule?.by?.$case === "atMs" ? { ...extensions, deliverAtMs: schedule.by.value } : extensions;
  }

  /** These ids have the form of Java's. They are consecutive, so that many share one record of the index. */
  #newId(): string {
    this.#idPrefix ??= this.#context.random.id();
    return (this.#idPrefix + (this.#ids++).toString(16).padStart(16, "0")).toUpperCase();
  }
}
