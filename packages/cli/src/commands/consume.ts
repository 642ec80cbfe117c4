/** `ordo consume` prints a topic's messages, one on each line. With a consumer group, it also acknowledges them. */
import type { Client, Place, StoredMessage } from "@ordomq/client";
import { messageOf } from "@ordomq/protocol";
import { CliError, errnoCode, escapeControlChars, printNote, stopRequested } from "@ordomq/terminal";
import { messageToJson } from "./message-json.js";
import { type ClientOptions, withClient } from "./with-client.js";

export interface ConsumeOptions extends ClientOptions {
  readonly topic: string;
  readonly group?: string;
  readonly orderly?: boolean;
  readonly from: Place;
  readonly tags?: string;
  readonly sql?: string;
  readonly broadcast?: string;
  readonly follow: boolean;
  readonly max?: number;
  readonly json?: boolean;
}

const NEWLINE = Buffer.from("\n");

export async function consume(options: ConsumeOptions): Promise<void> {
  const { group, orderly, broadcast, follow } = options;
  if (group !== undefined && !follow) throw new CliError("--no-follow cannot be combined with -g");
  if (group === undefined && broadcast !== undefined) throw new CliError("--broadcast needs a consumer group; add -g");
  if (group === undefined && orderly !== undefined)
    throw new CliError(`--${orderly ? "" : "no-"}orderly needs -g; without it, the messages always come in order`);
  const writeError = await withClient(options, (client) =>
    group === undefined ? readWithoutGroup(client, options) : consumeInGroup(client, group, options),
  );
  if (writeError !== null && errnoCode(writeError) !== "EPIPE")
    throw new CliError(`cannot write the output: ${messageOf(writeError)}`);
}

/** Resolves with the error that has ended the output, if any. */
async function readWithoutGroup(client: Client, options: ConsumeOptions): Promise<Error | null> {
  const { topic, from, tags, sql, follow, max = Infinity, json = false } = options;
  const reader = client.readTopic({ topic, from, tags, sql, follow, skipExpired: true, onError: warn });
  let interrupted = false;
  void stopRequested().then(() => ((interrupted = true), reader.close()));
  try {
    await reader.ready();
    if (reader.awaitingTopic) noteAwaiting(topic);
    let printed = 0;
    for await (const message of reader) {
      const error = await print(message, json);
      if (error !== null || ++printed >= max) return error;
    }
  } catch (error) {
    if (!interrupted) throw error;
    if (!follow) throw new CliError("interrupted before the end of the topic");
  }
  return null;
}

/**
 * A message is acknowledged only once its line is written, and `--max` acknowledges no more than it prints. Resolves
 * with the error that has ended the output, if any.
 */
async function consumeInGroup(client: Client, group: string, options: ConsumeOptions): Promise<Error | null> {
  const { topic, orderly, from, tags, sql, broadcast: instance, max = Infinity, json = false } = options;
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
  let writeError: Error | null = null;
  const handle = async (message: StoredMessage): Promise<void> => {
    if (++started >= max) stop();
    const error = await print(message, json);
    if (error === null) return;
    writeError ??= error;
    stop();
    throw error;
  };
  const onError = (error: Error): void => {
    if (writeError === null) warn(error);
  };
  // Messages from one broker group can reach `--max` while the subscription to another is still being set up.
  const consumer = await client
    .pushConsumer(
      { topic, group, orderly, from, tags, sql, broadcast: instance !== undefined, instance, onError },
      handle,
    )
    .catch((error: unknown) => (stopped ? null : Promise.reject(error)));
  if (consumer?.awaitingTopic) noteAwaiting(topic);
  await Promise.race([done, stopRequested()]);
  await client.close();
  return writeError;
}

function noteAwaiting(topic: string): void {
  printNote(`Topic ${topic} does not exist yet. Waiting for it.`);
}

function warn({ message }: Error): void {
  printNote(`warning: ${message}`);
}

function print(message: StoredMessage, json: boolean): Promise<Error | null> {
  return new Promise((resolve) => process.stdout.write(render(message, json), (error) => resolve(error ?? null)));
}

function render(message: StoredMessage, json: boolean): string | Buffer {
  if (json) return `${JSON.stringify(messageToJson(message))}\n`;
  return process.stdout.isTTY
    ? `${escapeControlChars(message.body.toString())}\n`
    : Buffer.concat([message.body, NEWLINE]);
}
