/**
 * This module runs one `ordo admin` subcommand: it connects, calls the subcommand's function, and prints the output.
 */
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "@ordomq/client";
import { OrdoError } from "@ordomq/protocol";
import { CliError, printNote, stopRequested } from "@ordomq/terminal";
import { withClient } from "../with-client.js";
import { backup } from "./backup.js";
import * as brokers from "./brokers.js";
import * as groups from "./consumer-groups.js";
import * as messages from "./messages.js";
import type { AdminOptions } from "./options.js";
import type { CommandOutput } from "./output.js";
import * as scanMessages from "./scan-messages.js";
import * as topics from "./topics.js";
import * as transactions from "./transactions.js";

const COMMANDS = { backup, ...brokers, ...groups, ...messages, ...scanMessages, ...topics, ...transactions };

export type AdminCommand = keyof typeof COMMANDS;

/** Commander has validated each command's own options, so the handlers can share this looser signature. */
interface Handler {
  run(client: Client, options: AdminOptions): Promise<CommandOutput>;
}

export function runAdmin(name: AdminCommand, options: AdminOptions): Promise<void> {
  const handler: Handler = { run: COMMANDS[name] };
  const { interval, json } = options;
  return withClient(options, async (client) => {
    const once = async (): Promise<boolean> => print(await handler.run(client, options).catch(explainRetryTopic), json);
    if (interval === undefined) {
      await once();
      return;
    }
    const interrupt = new AbortController();
    void stopRequested().then(() => interrupt.abort());
    while (!interrupt.signal.aborted && (await once()))
      await sleep(interval * 1000, undefined, { signal: interrupt.signal }).catch(() => {});
  });
}

/** Rethrows the error, with a hint if the command named one of RocketMQ's %RETRY% topics, which OrdoMQ lacks. */
function explainRetryTopic(error: unknown): never {
  if (!(error instanceof OrdoError && error.code === "TOPIC_NOT_FOUND" && error.message.includes("%RETRY%")))
    throw error;
  throw new CliError(
    `${error.message}: a retry stays in its own topic, where consumerProgress shows it and a reset ends it`,
  );
}

/** Returns false if standard output has been closed. */
async function print({ result, text, notes = [] }: CommandOutput, json: boolean = false): Promise<boolean> {
  const output = json ? JSON.stringify(result, null, 2) : text;
  const error = output === "" ? null : await new Promise((resolve) => process.stdout.write(`${output}\n`, resolve));
  for (const line of notes) printNote(line);
  return !error;
}
