export interface Message {
  readonly topic: string;
  readonly body: Buffer;
  readonly orderKey: string | undefined;
  readonly tag: string | undefined;
  readonly keys: readonly string[];
  readonly properties: Readonly<Record<string, string>>;
  readonly messageId: string;
  readonly brokerName: string;
  readonly queueId: number;
  readonly offset: number;
  /**
   * Rises each time the queue changes hands within the consumer group. Store it with a side effect, and refuse a lower
   * one later, to fence off a handler that was paused while its queue moved.
   */
  readonly epoch: number;
  /** 1, and one more each time this consumer's handler has thrown for this message. */
  readonly attempt: number;
  /** The producer's clock at `send`, in milliseconds since 1970. */
  readonly bornAtMs: number;
  /** The broker group's clock when it stored the message. It never decreases within a queue. */
  readonly storedAtMs: number;
}

/** Returning acknowledges the message. Throwing has it delivered again. */
export type Handler = (message: Message) => unknown;
