/** This module declares the subcommands of `ordo admin` and their flags, which follow RocketMQ's mqadmin. */
import { LIMITS } from "@ordomq/protocol";
import { integerFlag } from "@ordomq/terminal";
import type { Command, Option } from "commander";
import type { AdminOptions } from "../commands/admin/options.js";
import type { AdminCommand } from "../commands/admin/run-admin.js";
import { POSITION_FORMATS, retentionSizeFlag, retentionTimeFlag } from "./flag-parsers.js";
import {
  booleanFlag,
  charsetFlag,
  groupAttributesFlag,
  permissionFlag,
  retryQueueCountFlag,
  tagFilterFlag,
  timestampFlag,
  topicAttributesFlag,
  unlessMinusOne,
} from "./mqadmin/flag-parsers.js";
import { ignoredOption, unsupportedOption } from "./mqadmin/unused-options.js";
import { clientCommand } from "./shared-options.js";

const queueCount = integerFlag(0, LIMITS.queuesPerShard);
const queueId = integerFlag(0, LIMITS.queuesPerShard - 1);
const offset = integerFlag(0, Number.MAX_SAFE_INTEGER);

const TOPIC = "-t, --topic <topic>";
const GROUP = "-g, --groupName <group>";
const BROKER = "-b, --brokerAddr <broker>";
const MAX_PRINTED = 100_000;
const BODY_FORMAT = "-f, --bodyFormat <charset>";
const CHARSET = "show bodies in this character set, such as GBK";
const ONE_BROKER_GROUP = "the broker group, by name or by a node's address (default: the only one)";

function withPlacementOptions(command: Command): Command {
  return command
    .option("-c, --clusterName <cluster>", "every broker group of this cluster")
    .option(BROKER, "one broker group, by name or by a node's address");
}

function withTimeRangeOptions(command: Command, beginFlag: string): Command {
  return command
    .requiredOption(TOPIC)
    .option(`${beginFlag}, --beginTimestamp <time>`, POSITION_FORMATS, timestampFlag, "first")
    .option("-e, --endTimestamp <time>", "in the same forms", timestampFlag, "last")
    .option("--cursor <cursor>", "go on where the same command stopped; it prints this when there is more");
}

/** mqadmin needs this flag only to route light message queues, which OrdoMQ does not have. */
function routingCluster(flags: string = "-c, --cluster <cluster>"): Option {
  return ignoredOption(flags, "the topic or the consumer group determines the brokers");
}

export function addAdminCommand(program: Command): void {
  const admin = program
    .command("admin")
    .description("inspect and change a cluster, with mqadmin's commands and flags")
    .addHelpText(
      "after",
      "\nEvery command takes -n, --json and --timeout. It exits with 0 on success and 1 on any failure.",
    );
  const add = (name: AdminCommand, description: string): Command =>
    clientCommand(admin, name, description)
      .option("--json", "print JSON instead of a table")
      .option("--timeout <seconds>", "how long to wait for a broker group", integerFlag(1, 86_400), 30)
      .action(async (options: AdminOptions) =>
        (await import("../commands/admin/run-admin.js")).runAdmin(name, options),
      );

  admin.commandsGroup("Brokers:");
  withPlacementOptions(add("clusterList", "list every node, with its current role"))
    .option("-i, --interval <seconds>", "repeat at this interval until Ctrl-C", integerFlag(1, 86_400))
    .addOption(ignoredOption("-m, --moreStats", "the counts of messages are among the brokers' metrics"));
  withPlacementOptions(add("brokerStatus", "show each node's log, disk and version"));
  withPlacementOptions(add("getBrokerConfig", "show each node's effective settings"));
  withPlacementOptions(add("wipeWritePerm", "make broker groups refuse sends"));
  withPlacementOptions(add("addWritePerm", "make broker groups accept sends again"));
  add("backup", "copy all that a running broker group has acknowledged to a directory, or update the backup there")
    .option(BROKER, ONE_BROKER_GROUP)
    .requiredOption("-d, --directory <directory>")
    .option("--base <directory>", "an earlier backup, which stays as it is and shares its files by hard links")
    .option("--without-bucket-data", "leave out the archives' data files that are in the bucket");
  add("addNameServer", "make every broker and client use one more name server").requiredOption(
    "-a, --address <host:port>",
  );
  add("removeNameServer", "make every broker and client stop using a name server").requiredOption(
    "-a, --address <host:port>",
  );

  admin.commandsGroup("Raft:");
  const withMemberOptions = (command: Command): Command =>
    command.option(BROKER, ONE_BROKER_GROUP).requiredOption("-i, --nodeId <id>", "as in dLegerPeers");
  withPlacementOptions(add("raftStatus", "show each broker group's members, as its leader sees them"));
  withMemberOptions(add("addNode", "add a member, or record a member's new address, and print its conf"))
    .requiredOption("-a, --address <host:port>", "where its peers reach it, as in dLegerPeers")
    .option("--read-replica", "the node never votes or leads")
    .option("--listenPort <port>", "listenPort for its conf", integerFlag(1, 65_535))
    .option("--store <directory>", "storePathRootDir for its conf");
  withMemberOptions(add("removeNode", "remove a member, unless the rest would have no majority"));
  withMemberOptions(add("transferLeader", "transfer leadership to a member"));

  admin.commandsGroup("Topics:");
  withPlacementOptions(
    add("updateTopic", "create a topic or change it; what is left out stays as it was").requiredOption(TOPIC),
  )
    .option("-r, --readQueueNums <n>", "read queues in each broker group (for a new topic: 8)", queueCount)
    .option("-w, --writeQueueNums <n>", "write queues in each broker group", queueCount)
    .option("-p, --perm <perm>", "2 for writing, 4 for reading, 6 for both", permissionFlag)
    .option(
      "-a, --attributes <list>",
      "+message.type=FIFO for strict order; other types change nothing",
      topicAttributesFlag,
    )
    .option("-o, --order <true|false>", "true for strict order", booleanFlag)
    .option(
      "--retention <time>",
      "when messages expire: 12h, 30d, forever, or default for fileReservedTime",
      retentionTimeFlag,
    )
    .option(
      "--retention-bytes <size>",
      "the most to keep in each broker group: 500MB, 10GiB, or none",
      retentionSizeFlag,
    )
    .option(
      "--expire-unacknowledged <true|false>",
      "true lets messages expire that a consumer group has yet to acknowledge",
      booleanFlag,
    )
    .option("--force", "lower the read queue count even if messages are unconsumed, or a broker group is gone")
    .option("--allow-reorder", "make a strict topic normal, or change its queues, even if that can reorder keys")
    .addOption(ignoredOption("-u, --unit <true|false>", "there are no units", booleanFlag))
    .addOption(ignoredOption("-s, --hasUnitSub <true|false>", "there are no units", booleanFlag));
  withPlacementOptions(
    add("resizeTopic", "change a topic's queues while sends go on, and keep each key's order").requiredOption(TOPIC),
  )
    .requiredOption("-q, --queues <n>", "in each broker group; 0 withdraws the topic from those named", queueCount)
    .option("--allow-reorder", "even if that can reorder the keys of RocketMQ's classic producers")
    .option(
      "--drain-timeout <seconds>",
      "has no effect, since a resize waits for no consumer group",
      integerFlag(1, 86_400),
    );
  withPlacementOptions(
    add("deleteTopic", "delete a topic, with its messages and every consumer group's progress on it").requiredOption(
      TOPIC,
    ),
  ).option("--force", "even if one of its broker groups is gone");
  add("topicList", "list the topics").option(
    "-c, --clusterModel [word]",
    "with their clusters, broker groups, consumer groups and retention; a word after it is ignored",
  );
  add("topicRoute", "show a topic's queue counts and brokers")
    .requiredOption(TOPIC)
    .addOption(ignoredOption("-l, --list", "it is a table unless --json is given"));
  add("topicStatus", "show each queue's offsets").requiredOption(TOPIC).addOption(routingCluster());

  admin.commandsGroup("Consumer groups and producer groups:");
  withPlacementOptions(
    add("updateSubGroup", "create a consumer group or change it; what is left out stays as it was").requiredOption(
      GROUP,
    ),
  )
    .option("-r, --retryMaxTimes <n>", 'retries before a message is a dead letter, or "default"', (text) =>
      text === "default" ? text : integerFlag(0, 2 ** 31)(text),
    )
    .option(
      "-o, --consumeMessageOrderly <true|false>",
      "true refuses consumers that are not orderly; false makes concurrent the default, even on a strict topic",
      booleanFlag,
    )
    .option("-d, --consumeBroadcastEnable <true|false>", "false refuses broadcasting consumers", booleanFlag)
    .option("-s, --consumeEnable <true|false>", "false stops deliveries", booleanFlag)
    .addOption(
      ignoredOption("-m, --consumeFromMinEnable <true|false>", "RocketMQ's brokers do not read it either", booleanFlag),
    )
    .addOption(ignoredOption("-q, --retryQueueNums <n>", "a retry stays in its own queue", retryQueueCountFlag))
    .addOption(ignoredOption("-i, --brokerId <id>", "each consumer chooses whether it reads from a follower"))
    .addOption(
      ignoredOption(
        "-w, --whichBrokerWhenConsumeSlowly <id>",
        "each consumer chooses whether it reads from a follower",
      ),
    )
    .addOption(
      ignoredOption("-a, --notifyConsumerIdsChanged <true|false>", "the brokers always rebalance at once", booleanFlag),
    )
    .addOption(
      ignoredOption(
        "--attributes <list>",
        "a consumer group has no attributes, so only a deletion is accepted",
        groupAttributesFlag,
      ),
    )
    .addOption(
      unsupportedOption(
        "-p, --groupRetryPolicy <json>",
        "a consumer group has no delays of its own; retries follow the brokers' messageDelayLevel, or the consumer's options",
      ),
    );
  withPlacementOptions(add("deleteSubGroup", "delete a consumer group's settings").requiredOption(GROUP)).option(
    "-r, --removeOffset [true|false]",
    "and its progress",
    booleanFlag,
  );
  add("consumerProgress", "show a consumer group's offset and lag in each queue, and what blocks the queue")
    .option(GROUP, "(default: every consumer group)")
    .option(TOPIC)
    .addOption(ignoredOption("-s, --showClientIP [true|false]", "each queue's owner is always shown", booleanFlag))
    .addOption(routingCluster());
  add("consumerConnection", "list a consumer group's connected consumers")
    .requiredOption(GROUP)
    .option(TOPIC)
    .option(BROKER, "only on this broker group");
  add("consumerStatus", "show each connected consumer's assigned queues, and its offsets in them")
    .requiredOption(GROUP)
    .option("-i, --clientId <id>", "only the consumer with this id or instance name")
    .option(BROKER, "only on this broker group")
    .addOption(
      ignoredOption("-s, --jstack [true|false]", "brokers do not look into a consumer's process", booleanFlag),
    );
  add("producerConnection", "list a producer group's connected producers")
    .requiredOption("-g, --producerGroup <group>")
    .option(TOPIC, "only on this topic's broker groups");
  add("resetOffsetByTime", "move a consumer group's offsets, whether or not its consumers are running")
    .requiredOption("-g, --group <group>")
    .requiredOption(TOPIC)
    .option("-s, --timestamp <time>", POSITION_FORMATS, timestampFlag)
    .option("-f, --force <true|false>", "false only moves it back, and skips nothing", booleanFlag)
    .option(BROKER, "only this broker group's queues")
    .option("-q, --queue <id>", "only this queue", unlessMinusOne(queueId))
    .option("-o, --offset <offset>", "with -q, this offset instead of a time", unlessMinusOne(offset))
    .option("--instance <name>", "in broadcasting mode, only this instance")
    .addOption(routingCluster("-c, --cluster [cluster]"))
    .addOption(ignoredOption("--cplus", "every client is reset in the same way"));
  add("deadLetter", "move the message that blocks a queue to the consumer group's dead letters")
    .requiredOption(GROUP)
    .requiredOption(TOPIC)
    .option(BROKER, ONE_BROKER_GROUP)
    .requiredOption("-i, --queueId <id>", "the queue", queueId)
    .option("-o, --offset <offset>", "(default: the first that has failed, or else is unacknowledged)", offset)
    .option("--instance <name>", "required in broadcasting mode");
  add("redrive", "deliver its dead letters to a consumer group again")
    .requiredOption(GROUP)
    .option(TOPIC, "only those from this topic")
    .option("-i, --msgId <id>", "only this one");
  add("discardDeadLetters", "let a consumer group's dead letters expire without being redriven")
    .requiredOption(GROUP)
    .option(TOPIC, "only those from this topic")
    .option("-i, --msgId <id>", "only this one");

  admin.commandsGroup("Messages:");
  add("queryMsgById", "show the message with an id")
    .option(TOPIC, "(default: every topic is searched)")
    .requiredOption("-i, --msgId <ids>", "separated by commas")
    .option(BODY_FORMAT, CHARSET, charsetFlag)
    .option(
      "-s, --sendMessage <true|false>",
      "true sends a copy of it to its topic, for every consumer group",
      booleanFlag,
    )
    .addOption(routingCluster())
    .addOption(ignoredOption("-g, --consumerGroup <group>", "mqadmin uses it only with -d"))
    .addOption(ignoredOption("-u, --unitName <name>", "there are no units"))
    .addOption(
      unsupportedOption(
        "-d, --clientId <id>",
        "no message is pushed to a consumer out of turn; use redrive, resetOffsetByTime, or -s true",
      ),
    );
  withTimeRangeOptions(add("queryMsgByKey", "show the messages with a look-up key or an order key"), "-b")
    .requiredOption("-k, --msgKey <key>")
    .option("-m, --maxNum <n>", "print at most this many", integerFlag(1, LIMITS.foundMessages), 64)
    .addOption(routingCluster());
  add("queryMsgByOffset", "show the message at an offset")
    .requiredOption(TOPIC)
    .option("-b, --brokerName <broker>", ONE_BROKER_GROUP)
    .requiredOption("-i, --queueId <id>", "the queue", queueId)
    .requiredOption("-o, --offset <offset>", "the offset", offset)
    .option(BODY_FORMAT, CHARSET, charsetFlag);
  withTimeRangeOptions(
    add("printMsg", "show a topic's messages, queue by queue, and change no consumer group's offsets"),
    "-b",
  )
    .option("-m, --maxNum <n>", "print at most this many", integerFlag(1, MAX_PRINTED), 10_000)
    .option("-s, --subExpression <tags>", 'only messages with one of these tags, like "A || B"', tagFilterFlag)
    .option("-c, --charsetName <charset>", CHARSET, charsetFlag)
    .option("-d, --printBody <true|false>", "false leaves the bodies out", booleanFlag)
    .addOption(unsupportedOption("-l, --lmqParentTopic <topic>", "there are no light message queues"));
  withTimeRangeOptions(
    add("consumeMessage", "show the first messages of a topic or a queue, and change no consumer group's offsets"),
    "-s",
  )
    .option("-b, --brokerName <broker>", "only this broker group's queues")
    .option("-i, --queueId <id>", "only this queue", queueId)
    .option("-o, --offset <offset>", "with -i, from this offset", offset)
    .option("-c, --MessageNumber <n>", "print at most this many", integerFlag(1, MAX_PRINTED), 128)
    .addOption(
      ignoredOption("-g, --consumerGroup <group>", "mqadmin neither reads nor moves its progress; ordo consume does"),
    );
  add("sendMessage", "send one message")
    .requiredOption(TOPIC)
    .requiredOption("-p, --body <text>")
    .option("-k, --key <keys>", "for finding it again, separated by spaces")
    .option("-c, --tags <tag>")
    .option("--orderKey <key>")
    .option("-b, --broker <broker>", "the broker group")
    .option("-i, --qid <id>", "the queue", unlessMinusOne(queueId))
    .addOption(ignoredOption("-m, --msgTraceEnable <true|false>", "no trace is stored", booleanFlag));

  admin.commandsGroup("Transactions:");
  const withTransactionOptions = (command: Command): Command =>
    command.requiredOption(TOPIC).requiredOption("-i, --msgId <id>");
  add("undecidedTransactions", "list the transactions that have used up their checks, or have no producer to ask")
    .option(TOPIC)
    .option("-g, --producerGroup <group>")
    .option("-m, --max <n>", "print at most this many", integerFlag(1, LIMITS.foundMessages), LIMITS.foundMessages);
  withTransactionOptions(add("commitTransaction", "deliver the message of a transaction that is not decided"));
  withTransactionOptions(add("rollbackTransaction", "discard the message of a transaction that is not decided"));
}
