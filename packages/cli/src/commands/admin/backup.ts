/** This module runs `ordo admin backup`, which copies a running broker group's log to a new directory. */
import type { Client } from "@ordomq/client";
import { CliError } from "@ordomq/terminal";
import { brokerNameOf, deadlineOf, type PlacementOptions } from "./options.js";
import { type CommandOutput, table } from "./output.js";

export async function backup(
  { admin }: Client,
  options: PlacementOptions & { directory: string },
): Promise<CommandOutput> {
  if (options.directory === "") throw new CliError("the backup needs a directory");
  // The import is dynamic because no other admin command needs the server package.
  const { loadStoreTools } = await import("@ordomq/server");
  const { writeBackup } = await loadStoreTools();
  const { brokerName, pages } = await admin.readLog({
    brokerName: await brokerNameOf(admin, options.brokerAddr),
    ...deadlineOf(options),
  });
  const result = await writeBackup(options.directory, brokerName, pages);
  const text = table([result], {
    BROKER: (row) => row.brokerName,
    "LAST ENTRY": (row) => row.lastIndex,
    BYTES: (row) => row.bytes,
    DIRECTORY: (row) => row.directory,
  });
  return { result, text };
}
