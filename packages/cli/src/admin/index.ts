import type { Client } from "@ordomq/client";
import { note } from "@ordomq/toolkit";
import { withClient } from "../commands/with-client.js";
import { backup } from "./backup.js";
import * as brokers from "./brokers.js";
import * as groups from "./groups.js";
import * as messages from "./messages.js";
import type { AdminOptions, Outcome } from "./output.js";
import * as topics from "./topics.js";

const COMMANDS = { backup, ...brokers, ...groups, ...messages, ...topics };

export type AdminCommand = keyof typeof COMMANDS;

/** The command line has made sure of each command's own options. */
interface Handler {
  run(client: Client, options: AdminOptions): Promise<Outcome>;
}

export async function runAdmin(name: AdminCommand, options: AdminOptions): Promise<void> {
  const handler: Handler = { run: COMMANDS[name] };
  const { result, text, notes = [] } = await withClient(options, (client) => handler.run(client, options));
  const output = options.json ? JSON.stringify(result, null, 2) : text;
  if (output !== "") process.stdout.write(`${output}\n`);
  for (const line of notes) note(line);
}
