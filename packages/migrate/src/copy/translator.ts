/** Turns RocketMQ's stored messages into records. */
import { bodyTooLarge, OrdoError, toOrdoError } from "@ordomq/protocol";
import { type Extensions, type Host, offsetIdOf, plainBodyOf, recordOf, type StoredMessage } from "@ordomq/rocketmq";
import { describeQueue, type SourceQueue } from "../source/broker-state.js";

export class Translator {
  readonly #maxBodyBytes: number;
  readonly #skipped: ReadonlySet<string>;

  constructor(maxBodyBytes: number, skippedMessages: readonly string[]) {
    this.#maxBodyBytes = maxBodyBytes;
    this.#skipped = new Set(skippedMessages);
  }

  /** Resolves with null for a message that the operator has named to be skipped. Rejects if OrdoMQ's limits refuse it. */
  async recordOf(
    queue: SourceQueue,
    message: StoredMessage,
    extensions: Extensions,
    pendingNumber?: number,
  ): Promise<Buffer | null> {
    const { properties, flag, bornAtMs, sysFlag, queueOffset } = message;
    if (this.#skipped.size > 0 && this.#skipped.has(addressOf(queue, queueOffset))) return null;
    try {
      const body = await plainBodyOf(message.body, sysFlag, this.#maxBodyBytes);
      if (body.length > this.#maxBodyBytes) throw bodyTooLarge(body.length, this.#maxBodyBytes);
      const bornHost = textOf(message.bornHost);
      return recordOf({
        messageId: idOf(message),
        properties,
        body,
        flag,
        bornAtMs,
        pendingNumber,
        extensions: { bornHost, ...extensions },
      });
    } catch (error) {
      const { code, message: cause } = toOrdoError(error);
      const problem = `the message at offset ${queueOffset} of ${describeQueue(queue)} cannot be copied: ${cause}`;
      throw new OrdoError(code, `${problem}. To go on without it, add --skip-message ${addressOf(queue, queueOffset)}`);
    }
  }
}

/** The id that RocketMQ's consumers see. */
function idOf({ properties, storeHost, physicalOffset }: StoredMessage): string {
  return properties.get("UNIQ_KEY") || offsetIdOf(storeHost, physicalOffset);
}

export function addressOf({ topic, brokerName, queueId }: SourceQueue, offset: number): string {
  return `${topic}/${brokerName}/${queueId}/${offset}`;
}

function textOf({ address, port }: Host): string {
  if (address.length === 4) return `${address[0]}.${address[1]}.${address[2]}.${address[3]}:${port}`;
  return `[${address.toString("hex").match(/..../g)?.join(":")}]:${port}`;
}
