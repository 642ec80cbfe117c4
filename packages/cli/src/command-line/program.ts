/**
 * This module declares the commands of `ordo` and their flags. Each command imports its code only when it runs, so that
 * a server does not load the code of other commands.
 */
import { DEFAULT_NAME_SERVER_FLAGS, DEFAULT_NAME_SERVER_PORT } from "@ordomq/conf";
import type { SecureOptions } from "@ordomq/server";
import { integerFlag } from "@ordomq/terminal";
import { Argument, Command, Option } from "commander";
import type { BenchMode, BenchOptions } from "../commands/bench.js";
import type { BrokerOptions } from "../commands/broker.js";
import type { ConsoleOptions } from "../commands/console.js";
import type { ConsumeOptions } from "../commands/consume.js";
import { DEFAULT_CONSOLE_PORT } from "../commands/default-ports.js";
import type { DevOptions } from "../commands/dev.js";
import type { NameServerOptions } from "../commands/namesrv.js";
import type { ProduceOptions } from "../commands/produce.js";
import type { RecoverOptions } from "../commands/store-recover.js";
import type { VerifyOptions } from "../commands/store-verify.js";
import { MAX_EVENTS } from "../demo/events.js";
import { VERSION } from "../package-info.js";
import { addAdminCommand } from "./admin.js";
import { addChaosCommand } from "./chaos.js";
import { durationFlag, endpointFlag, hostListFlag, POSITION_FORMATS, positionFlag } from "./flag-parsers.js";
import { addMigrateCommand } from "./migrate.js";
import { clientCommand, clusterCommand, durationOption, nameServersOption } from "./shared-options.js";

/** Rewrites `-verbose` to `--verbose` and so on for `ordo namesrv`, which takes nsqlookupd's Go-style flags. */
export function withDoubleDashes(args: readonly string[]): string[] {
  return args.map((arg) =>
    args[0] === "namesrv" && /^-(version|verbose|help|[a-z]+(-[a-z]+)+)(=|$)/.test(arg) ? `-${arg}` : arg,
  );
}

function serverCommand(parent: Command, name: string, description: string): Command {
  const logLevel = new Option("--log-level <level>").choices(["debug", "info", "warn", "error"]).default("info");
  return parent
    .command(name)
    .description(description)
    .option("-c, --configFile <file>", "conf file, in RocketMQ's format")
    .addOption(logLevel);
}

export function createProgram(): Command {
  const program = new Command("ordo")
    .description("OrdoMQ: a message broker that keeps strict order through failover")
    .version(VERSION);

  program
    .command("demo")
    .description("stream messages through a real 3-node broker group, kill its leader, and check what arrives")
    .argument("[file]", "send this file's lines instead of order events")
    .option("--count <n>", "how many order events", integerFlag(1, MAX_EVENTS), 20_000)
    .action(async (file: string | undefined, options: { count: number }) =>
      (await import("../commands/demo.js")).demo(file, options),
    );

  program
    .command("dev")
    .description("run a name server, a 3-node broker group and the console on loopback, until Ctrl-C")
    .option("--dir <directory>", "keep the stores, conf files and logs here (default: a temporary folder)")
    .option(
      "--port <port>",
      "the name server's port; 0 picks a free one",
      integerFlag(0, 65_535),
      DEFAULT_NAME_SERVER_PORT,
    )
    .option(
      "--console-port <port>",
      `the console's port (default: ${DEFAULT_CONSOLE_PORT}, or a free one)`,
      integerFlag(0, 65_535),
    )
    .action(async (options: DevOptions) => (await import("../commands/dev.js")).dev(options));

  clusterCommand(program, "console", "serve the web console")
    .option("--host <address>", "where it listens", "127.0.0.1")
    .option("--port <port>", "0 picks a free one", integerFlag(0, 65_535), DEFAULT_CONSOLE_PORT)
    .option("--public-host <names...>", "the names by which browsers reach it, beside localhost and IP addresses")
    .option("--cert <file>", "serve HTTPS with this certificate")
    .option("--key <file>", "its private key")
    .option("--allow-remote", "serve other machines even without access control or HTTPS, as in a container")
    .action(async (options: ConsoleOptions) => (await import("../commands/console.js")).runConsole(options));

  serverCommand(program, "namesrv", "run a name server")
    .option(
      "--tcp-address <host:port>",
      "where brokers and clients connect (default: bindAddress and listenPort)",
      endpointFlag,
    )
    .option(
      "--http-address <host:port>",
      "where the HTTP interface listens (default: bindAddress and httpPort)",
      endpointFlag,
    )
    .option("--broadcast-address <host>", "the address that /info reports (default: the host name)")
    .addOption(
      new Option("--inactive-producer-timeout <time>", "drop a broker that is silent for this long")
        .argParser(durationFlag)
        .default(DEFAULT_NAME_SERVER_FLAGS.inactiveProducerTimeout, "120s"),
    )
    .addOption(
      new Option("--tombstone-lifetime <time>", "how long a tombstone hides a broker")
        .argParser(durationFlag)
        .default(DEFAULT_NAME_SERVER_FLAGS.tombstoneLifetime, "45s"),
    )
    .addOption(new Option("--verbose", "the same as --log-level debug").implies({ logLevel: "debug" }))
    .action(async (options: NameServerOptions) => (await import("../commands/namesrv.js")).namesrv(options));

  serverCommand(program, "broker", "run one broker node; with no conf file, a durable single node")
    .addOption(nameServersOption())
    .option("-p, --printConfigItem", "print the effective settings as key=value lines, and exit")
    .action(async (options: BrokerOptions) => (await import("../commands/broker.js")).broker(options));

  program
    .command("check")
    .description("check conf files, each alone and against each other, and accounts files; exits with 1 on an error")
    .argument("<files...>")
    .action(async (files: string[]) => (await import("../commands/check.js")).check(files));

  program
    .command("secure")
    .description("make a cluster's certificates, secret and admin account, and enable them in its conf files")
    .argument("[files...]", "the conf files of its brokers and name servers")
    .option("--dir <directory>", "where secrets/ and operator-secrets/ are kept (default: beside the conf files)")
    .option("--host <hosts>", "more names or addresses by which servers are called, separated by commas", hostListFlag)
    .option("--renew", "issue the certificate again, even with over a year left")
    .option("--permissive", "for a running cluster: keep serving callers without TLS or an account")
    .action(async (files: string[], options: SecureOptions) =>
      (await import("../commands/secure.js")).secure(files, options),
    );

  clientCommand(program, "produce", "send a message for each line")
    .argument("[file]", "the lines; - is standard input", "-")
    .requiredOption("-t, --topic <topic>")
    .option(
      "-k, --key <orderKey>",
      'order key for every line (default: "ordo-produce", which keeps the order of the file)',
    )
    .option("--no-key", "spread the lines over the queues, in no order")
    .option("--tag <tag>", "tag for every line")
    .option(
      "--jsonl",
      "each line is a JSON object of send()'s fields: body, orderKey, keys, dedupKey, delayMs and so on",
    )
    .option("--timeout <seconds>", "deadline of each send", integerFlag(1, 86_400), 30)
    .option("--json", "print the receipt of each stored line, with its position, as JSON")
    .action(async (file: string, options: ProduceOptions) =>
      (await import("../commands/produce.js")).produce(file, options),
    );

  clientCommand(program, "consume", "print a topic's messages, one a line; with -g, also acknowledge them")
    .requiredOption("-t, --topic <topic>")
    .option("-g, --group <group>", "consumer group; without one, the brokers keep no progress")
    .option("--no-follow", "without -g: stop at the end that the topic has now")
    .option("--orderly", "handle each queue's messages in order (default on a strict topic: each key's)")
    .option("--no-orderly", "handle messages in any order, even on a strict topic")
    .option(
      "--from <where>",
      `where to start, unless the consumer group has progress: ${POSITION_FORMATS}`,
      positionFlag,
      "first",
    )
    .option("--tags <tags>", 'only messages with one of these tags, like "A || B"')
    .option("--sql <condition>", "only messages whose properties meet this SQL92 condition")
    .option("--broadcast <instance>", "get every message, and keep the progress under this name")
    .option("--max <n>", "stop after this many messages", integerFlag(1, Number.MAX_SAFE_INTEGER))
    .option("--json", "print every field, as JSON")
    .action(async (options: ConsumeOptions) => (await import("../commands/consume.js")).consume(options));

  clientCommand(program, "bench", "measure your own cluster; it leaves its messages in the topic")
    .addArgument(
      new Argument("[mode]", "consume drains what the topic holds")
        .choices(["produce", "consume", "end-to-end"])
        .default("end-to-end"),
    )
    .option("-t, --topic <topic>", "created as a strict topic with 8 queues if it does not exist", "ordo-bench")
    .option("--size <bytes>", "of each body", integerFlag(8, 64 * 2 ** 20), 1024)
    .option("--keys <n>", "order keys", integerFlag(1, 1_000_000), 1000)
    .option("--in-flight <n>", "keep this many sends in flight", integerFlag(1, 100_000), 1024)
    .addOption(
      new Option("--rate <n>", "or start this many a second, and count latency from when each was due")
        .argParser(integerFlag(1, 10_000_000))
        .conflicts("inFlight"),
    )
    .addOption(durationOption("how long it runs, as 10s or 5m", 10))
    .option("--json", "print the result as JSON")
    .action(async (mode: BenchMode, options: BenchOptions) =>
      (await import("../commands/bench.js")).bench(mode, options),
    );

  addMigrateCommand(program);

  addChaosCommand(program);

  const store = program.command("store").description("work on a stopped node's store");

  store
    .command("verify")
    .description("check every entry and file of a stopped node's store, and change none; exits with 1 on corruption")
    .argument("<directory>", "the node's storePathRootDir")
    .option("--commitlog <directory>", "its storePathCommitLog, if that is elsewhere")
    .option("--json", "print JSON")
    .action(async (directory: string, options: VerifyOptions) =>
      (await import("../commands/store-verify.js")).verify(directory, options),
    );

  store
    .command("recover")
    .description(
      "make a stopped node the only member of a new broker group: after a permanent loss of the majority, or to promote a slave",
    )
    .requiredOption("-c, --configFile <file>", "the conf file that the node will start with")
    .option("--yes", "do it; without this, only say what it would keep and what may be lost")
    .action(async (options: RecoverOptions) => (await import("../commands/store-recover.js")).recover(options));

  store
    .command("restore")
    .description("fill a node's empty store from a backup, as the only member of a new broker group")
    .argument("<backup>", "a directory that `ordo admin backup` wrote")
    .requiredOption("-c, --configFile <file>", "the conf file that the node will start with")
    .action(async (backup: string, options: RecoverOptions) =>
      (await import("../commands/store-recover.js")).restore(backup, options),
    );

  addAdminCommand(program);

  return program;
}
