/** This module declares `ordo migrate` and its flags. */
import { flagParser } from "@ordomq/terminal";
import { parseAddressList, splitList } from "@ordomq/transport";
import { type Command, InvalidArgumentError, Option } from "commander";
import type { MigrateOptions } from "../commands/migrate.js";
import { durationFlag } from "./flag-parsers.js";
import { clientCommand } from "./shared-options.js";

function listFlag(text: string, earlier: readonly string[] = []): string[] {
  const items = splitList(text);
  if (items.length > 0) return [...earlier, ...items];
  throw new InvalidArgumentError("It must not be empty.");
}

function messagesFlag(text: string, earlier: readonly string[] = []): string[] {
  if (splitList(text).every((each) => /^[^/]+\/[^/]+\/\d+\/\d+$/.test(each))) return listFlag(text, earlier);
  throw new InvalidArgumentError(
    "It must be like orders/broker-a/3/1200: a topic, a broker group, a queue and an offset.",
  );
}

function sourceOption(flags: string, description: string): Option {
  return new Option(flags, description).helpGroup("For RocketMQ with TLS or access control:");
}

export function addMigrateCommand(program: Command): void {
  clientCommand(program, "migrate", "copy a running RocketMQ cluster to this one, and follow it until the cut-over")
    .requiredOption(
      "--source <addresses>",
      "RocketMQ's name servers, as host:port separated by ;",
      flagParser(parseAddressList),
    )
    .option("--dry-run", "only say what would be copied, and what cannot be")
    .addOption(
      new Option(
        "--cut-over",
        "compare both sides, and finish once RocketMQ is closed to sends and consumers",
      ).conflicts("dryRun"),
    )
    .option("-t, --topic <topics>", "only these topics, separated by commas", listFlag)
    .option("--skip-topic <topics>", "leave these topics out", listFlag)
    .option(
      "--skip-message <addresses>",
      "leave out these messages, each as topic/brokerName/queueId/offset",
      messagesFlag,
    )
    .option("--leave-pending", "cut over without RocketMQ's open transactions and timers, which are then lost")
    .option(
      "--closed-for <duration>",
      "how long RocketMQ must be closed before the cut-over (default: 35s)",
      durationFlag,
    )
    .option("--source-cluster <name>", "RocketMQ's cluster, if its name servers know several")
    .option("--cluster <name>", "OrdoMQ's cluster, if its name servers know several")
    .addOption(sourceOption("--source-tls", "use TLS, and trust Node's built-in certificate authorities"))
    .addOption(sourceOption("--source-tls-ca <file>", "use TLS, and trust the certificate authorities in this file"))
    .addOption(sourceOption("--source-tls-name <name>", "use TLS, and expect this name in every server's certificate"))
    .addOption(sourceOption("--source-tls-cert <file>", "a client certificate"))
    .addOption(sourceOption("--source-tls-key <file>", "its private key"))
    .addOption(
      sourceOption("--source-access-key <key>", "an account that may read every topic").env("ORDO_SOURCE_ACCESS_KEY"),
    )
    .addOption(
      sourceOption(
        "--source-secret-key-file <file>",
        "a file with its secret key (default: the value of ORDO_SOURCE_SECRET_KEY)",
      ),
    )
    .action(async (options: MigrateOptions) => (await import("../commands/migrate.js")).runMigration(options));
}
