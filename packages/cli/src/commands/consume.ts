/** `ordo consume` prints a topic's messages, one on each line, and acknowledges them. */
import type { Message, Place } from "@ordomq/client";
import { messageOf } from "@ordomq/protocol";
import { CliError, errnoCode, escapeControlChars, printNote, stopRequested } from "@ordomq/terminal";
import { messageToJson } from "./message-json.js";
import { type ClientOptions, withClient } from "./with-client.js";

export interface ConsumeOptions extends ClientOptions {
  readonly topic: string;
  readonly group: string;
  readonly orderly?: boolean;
  readonly from: Place;
  readonly tags?: string;
  readonly sql?: string;
  readonly broadcast?: string;
  readonly max?: number;
  readonly json?: boolean;
}

const NEWLINE = Buffer.from("\n");

/** A message is acknowledged only once its line is written, and `--max` acknowledges no more than it prints. */
export function consume(options: ConsumeOptions): Promise<void> {
  const { topic, group, orderly, from, tags, sql, broadcast: instance, max = Infinity, json = false } = options;
  return withClient(options, async (client) => {
    let onDone: () => void;
    const done = new Promise<void>((resolve) => (onDone = resolve));
    let started = 0;
    let stopped = false;
    // Closing the client from inside the handler keeps any further handler call from starting.
    const stop = (): void => {
      stopped = true;
      client.close().catch(() => {});
      onDone();
    };
    let writeError: unknown;
    const print = async (message: Message): Promise<void> => {
      if (++started >= max) stop();
      const error = await new Promise<Error | null | undefined>((resolve) =>
        process.stdout.write(render(message, json), resolve),
      );
      if (!error) return;
      writeError ??= error;
      stop();
      throw error;
    };
    const onError = (error: Error): void => {
      if (writeError === undefined) printNote(`warning: ${error.message}`);
    };
    // Messages from one broker group can reach `--max` while the subscription to another is still being set up.
    const consumer = await client
      .pushConsumer(
        { topic, group, orderly, from, tags, sql, broadcast: instance !== undefined, instance, onError },
        print,
      )
      .catch((error: unknown) => (stopped ? null : Promise.reject(error)));
    if (consumer?.awaitingTopic) printNote(`Topic ${topic} does not exist yet. Waiting for it.`);
    await Promise.race([done, stopRequested()]);
    await client.close();
    if (writeError !== undefined && errnoCode(writeError) !== "EPIPE")
      throw new CliError(`cannot write the output: ${messageOf(writeError)}`);
  });
}

function render(message: Message, json: boolean): string | Buffer {
  if (json) return `${JSON.stringify(messageToJson(message))}\n`;
  return process.stdout.isTTY
    ? `${escapeControlChars(message.body.toString())}\n`
    : Buffer.concat([message.body, NEWLINE]);
}
