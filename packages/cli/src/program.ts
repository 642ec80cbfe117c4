/** The command line. Each command loads its code when it runs, so that a server carries no other command's. */
import { messageOf, parseAddressList } from "@ordomq/protocol";
import { DEFAULT_NAME_SERVER, DEFAULT_NAME_SERVER_PORT, place, PLACES, whole } from "@ordomq/toolkit";
import { Command, InvalidArgumentError, Option } from "commander";
import { addChaosCommand } from "./chaos-command.js";
import type { UpdateTopicOptions } from "./commands/admin.js";
import type { ConsumeOptions } from "./commands/consume.js";
import type { DevOptions } from "./commands/dev.js";
import type { ProduceOptions } from "./commands/produce.js";
import type { ServerOptions } from "./commands/servers.js";
import type { VerifyOptions } from "./commands/store.js";
import type { ClientOptions } from "./commands/with-client.js";
import { MAX_EVENTS } from "./demo/events.js";

function nameServersOption(): Option {
  return new Option("-n, --namesrvAddr <addresses>", "name servers, as host:port separated by ;").argParser((text) => {
    try {
      return parseAddressList(text);
    } catch (error) {
      throw new InvalidArgumentError(messageOf(error));
    }
  });
}

function clientCommand(parent: Command, name: string, description: string): Command {
  const nameServers = nameServersOption().env("NAMESRV_ADDR").default([DEFAULT_NAME_SERVER], DEFAULT_NAME_SERVER);
  return parent.command(name).description(description).addOption(nameServers);
}

function serverCommand(parent: Command, name: string, description: string): Command {
  const logLevel = new Option("--log-level <level>").choices(["debug", "info", "warn", "error"]).default("info");
  return parent
    .command(name)
    .description(description)
    .option("-c, --configFile <file>", "conf file, in RocketMQ's format")
    .addOption(logLevel);
}

export function createProgram(version: string): Command {
  const program = new Command("ordo")
    .description("OrdoMQ: a message broker that keeps strict order through failover")
    .version(version);

  program
    .command("demo")
    .description("stream messages through a real 3-node group, kill its leader, and check what arrives")
    .argument("[file]", "send this file's lines instead of order events")
    .option("--count <n>", "how many order events", whole(1, MAX_EVENTS), 20_000)
    .action(async (file: string | undefined, options: { count: number }) =>
      (await import("./commands/demo.js")).demo(file, options),
    );

  program
    .command("dev")
    .description("run a name server and a 3-node group on loopback, until Ctrl-C")
    .option("--dir <directory>", "keep the stores, conf files and logs here (default: a temporary folder)")
    .option("--port <port>", "the name server's port; 0 picks a free one", whole(0, 65_535), DEFAULT_NAME_SERVER_PORT)
    .action(async (options: DevOptions) => (await import("./commands/dev.js")).dev(options));

  serverCommand(program, "namesrv", "run a name server").action(async (options: ServerOptions) =>
    (await import("./commands/servers.js")).runNameServer(options),
  );

  serverCommand(program, "broker", "run one broker node; with no conf file, a durable single node")
    .addOption(nameServersOption())
    .action(async (options: ServerOptions) => (await import("./commands/servers.js")).runBroker(options));

  clientCommand(program, "produce", "send a message for each line")
    .argument("[file]", "the lines; - is standard input", "-")
    .requiredOption("-t, --topic <topic>")
    .option("-k, --key <orderKey>", "order key for every line; without one, lines spread over the queues")
    .option("--tag <tag>", "tag for every line")
    .option(
      "--jsonl",
      "each line is a JSON object of send()'s fields: body, orderKey, keys, dedupKey, delayMs and so on",
    )
    .option("--timeout <seconds>", "deadline of each send", whole(1, 86_400), 30)
    .action(async (file: string, options: ProduceOptions) =>
      (await import("./commands/produce.js")).produce(file, options),
    );

  clientCommand(program, "consume", "print a topic's messages, one a line, and acknowledge them")
    .requiredOption("-t, --topic <topic>")
    .requiredOption("-g, --group <group>", "consumer group")
    .option("--orderly", "handle each queue's messages in order")
    .option("--from <where>", `where a new group starts: ${PLACES}`, place, "last")
    .option("--tags <tags>", 'only messages with one of these tags, like "A || B"')
    .option("--sql <condition>", "only messages whose properties meet this SQL92 condition")
    .option("--broadcast <instance>", "get every message, and keep the progress under this name")
    .option("--max <n>", "stop after this many messages", whole(1, Number.MAX_SAFE_INTEGER))
    .option("--json", "print every field, as JSON")
    .action(async (options: ConsumeOptions) => (await import("./commands/consume.js")).consume(options));

  addChaosCommand(program);

  program
    .command("store")
    .description("work on a stopped node's store")
    .command("verify")
    .description("check every entry and file of a stopped node's store, and change none; exits with 1 on damage")
    .argument("<directory>", "the node's storePathRootDir")
    .option("--commitlog <directory>", "its storePathCommitLog, if that is elsewhere")
    .option("--json", "print JSON")
    .action(async (directory: string, options: VerifyOptions) =>
      (await import("./commands/store.js")).verify(directory, options),
    );

  const admin = program.command("admin").description("inspect and change a cluster, with mqadmin's commands and flags");

  clientCommand(admin, "clusterList", "list every node, with the role that it reports now")
    .option("-c, --clusterName <cluster>", "only this cluster")
    .option("--json", "print JSON instead of a table")
    .action(async (options: ClientOptions) => (await import("./commands/admin.js")).clusterList(options));

  clientCommand(admin, "updateTopic", "create a topic; running it again with the same settings is harmless")
    .requiredOption("-t, --topic <topic>")
    .option("-c, --clusterName <cluster>", "on every group of this cluster (default: the only cluster)")
    .option("-b, --brokerAddr <broker>", "on this group alone, by name or by a node's address")
    .option("-r, --readQueueNums <n>", "queues in each group (default: 8)", whole(1, 2 ** 31))
    .option("-w, --writeQueueNums <n>", "the same as -r", whole(1, 2 ** 31))
    .option("-p, --perm <perm>", "6, for read and write")
    .addOption(new Option("-o, --order <strict>", "true for strict order").choices(["true", "false"]))
    .option("--json", "print JSON instead of a table")
    .action(async (options: UpdateTopicOptions) => (await import("./commands/admin.js")).updateTopic(options));

  return program;
}
