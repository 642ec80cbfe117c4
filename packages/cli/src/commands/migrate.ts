/** `ordo migrate`: copies a RocketMQ cluster, and prints the plan, the progress and the comparison. */
import { dialOptionsOf } from "@ordomq/client";
import {
  migrate,
  type MigrationListener,
  type MigrationOptions,
  type Plan,
  type Progress,
  socketDialer,
  type Summary,
} from "@ordomq/migrate";
import { systemClock, systemRandomness } from "@ordomq/runtime";
import { CliError, pluralize, printLine, printNote, stopRequested } from "@ordomq/terminal";
import { GrpcNetwork } from "@ordomq/transport";
import { type ClientOptions, credentialsOf } from "./with-client.js";

/** The same warning is printed at most this often. */
const WARN_EVERY_MS = 10_000;

export interface MigrateOptions extends ClientOptions {
  readonly source: readonly string[];
  readonly dryRun?: boolean;
  readonly cutOver?: boolean;
  readonly topic?: readonly string[];
  readonly skipTopic?: readonly string[];
  readonly skipMessage?: readonly string[];
  readonly leavePending?: boolean;
  readonly closedFor?: number;
  readonly sourceCluster?: string;
  readonly cluster?: string;
  readonly sourceTls?: boolean;
  readonly sourceTlsCa?: string;
  readonly sourceTlsName?: string;
  readonly sourceTlsCert?: string;
  readonly sourceTlsKey?: string;
  readonly sourceAccessKey?: string;
  readonly sourceSecretKeyFile?: string;
}

export async function runMigration(options: MigrateOptions): Promise<void> {
  const {
    namesrvAddr: nameServers,
    cluster,
    topic: topics,
    skipTopic: skipTopics,
    skipMessage: skipMessages,
    leavePending,
    closedFor: closedForMs,
  } = options;
  const mode = options.dryRun === true ? "plan" : options.cutOver === true ? "cut over" : "follow";
  const source = await sourceOf(options);
  const network = new GrpcNetwork(dialOptionsOf(await credentialsOf(options)));
  const stop = new AbortController();
  void stopRequested().then(() => stop.abort());
  const summary = await migrate(
    { clock: systemClock, random: systemRandomness, network },
    {
      source,
      nameServers,
      cluster,
      mode,
      topics,
      skipTopics,
      skipMessages,
      leavePending,
      closedForMs,
      signal: stop.signal,
    },
    new Printer(),
  );
  if (summary !== null) printSummary(summary);
  else if (stop.signal.aborted && mode === "follow") printNote("Stopped. Run the command again to go on.");
  else if (stop.signal.aborted) throw new CliError("stopped before the end; run the command again to go on");
}

async function sourceOf(options: MigrateOptions): Promise<MigrationOptions["source"]> {
  const { sourceTlsName: serverName, sourceTlsCa: tlsCa, sourceTlsCert: tlsCert, sourceTlsKey: tlsKey } = options;
  const flags = { tls: options.sourceTls === true || serverName !== undefined, tlsCa, tlsCert, tlsKey };
  const account = { accessKey: options.sourceAccessKey, secretKeyFile: options.sourceSecretKeyFile };
  const { accessKey, secretKey, tls: tlsOptions } = await credentialsOf({ ...flags, ...account }, "source-");
  const { tls } = dialOptionsOf({ tls: tlsOptions });
  return {
    nameServers: options.source,
    cluster: options.sourceCluster,
    credentials: accessKey === undefined || secretKey === undefined ? undefined : { accessKey, secretKey },
    dial: socketDialer(systemClock, tls && { ...tls, serverName }),
  };
}

class Printer implements MigrationListener {
  #progress = { line: "", copied: NaN, atMs: 0 };
  #warning = { text: "", atMs: 0 };

  onPlan({ brokerNames, topics, groups, deadLetters, finished, notCarried, obstacles }: Plan): void {
    printLine(`RocketMQ's broker groups: ${brokerNames.join(", ")}`);
    printList(
      "Topics to copy",
      topics.map(({ name, order, perm, shards, messages }) => {
        const queues = shards.map(
          (shard) => `${pluralize(shard.queues, "queue")} of ${shard.brokerName} to ${shard.host}`,
        );
        return `${name}: ${order}${perm === 4 ? ", read-only" : ""}, ${pluralize(messages, "message")}, ${queues.join(", ")}`;
      }),
    );
    printList("Cut over already, and left as they are", finished);
    if (topics.length > 0) {
      printList(`Consumer groups to copy, with ${pluralize(deadLetters, "dead letter")}`, groups);
      printList("Not carried", notCarried);
    }
    printList("To be resolved first", obstacles);
  }

  onProgress({ copied, backlog, compared, waitingFor }: Progress): void {
    const [before, atMs] = [this.#progress, systemClock.now()];
    const rate = Math.round((1000 * (copied - before.copied)) / (atMs - before.atMs));
    let line = `${pluralize(copied, "message")} copied${rate > 0 ? ` (${rate.toLocaleString("en-US")} a second)` : ""}`;
    line += `, ${backlog.toLocaleString("en-US")} to go`;
    if (compared > 0) line += `, ${compared.toLocaleString("en-US")} compared`;
    if (waitingFor !== null)
      line +=
        waitingFor.length === 0 ? "; cutting over" : `; waiting to cut over: ${waitingFor.slice(0, 5).join("; ")}`;
    this.#progress = { line, copied, atMs };
    if (line !== before.line) printNote(line);
  }

  onWarning(text: string): void {
    const atMs = systemClock.now();
    if (text === this.#warning.text && atMs - this.#warning.atMs < WARN_EVERY_MS) return;
    this.#warning = { text, atMs };
    printNote(`warning: ${text}`);
  }
}

function printSummary({ comparisons, groups, retries, deadLetteredRetries, delayed }: Summary): void {
  printList(
    "Compared by reading both sides",
    comparisons.map(({ topic, source, target, expired }) => {
      const [theirs, ours] = [source, target].map(
        ({ count, checksum }) => `${pluralize(count, "message")}, checksum ${checksum.toString(16).padStart(8, "0")}`,
      );
      return `${topic}: RocketMQ ${theirs}; OrdoMQ ${ours}${expired > 0 ? `, and ${expired} that RocketMQ has deleted since` : ""}`;
    }),
  );
  const pending = `${pluralize(retries, "pending retry", "pending retries")} and ${pluralize(delayed, "delayed message")}`;
  printLine(`Copied ${pluralize(groups, "consumer group")}, ${pending}.`);
  if (deadLetteredRetries > 0) printLine(`Pending retries that have become dead letters: ${deadLetteredRetries}.`);
  printLine("The cut-over is complete. Start your applications on OrdoMQ.");
}

function printList(heading: string, items: readonly string[]): void {
  if (items.length > 0) printLine(`${heading}:`);
  for (const item of items) printLine(`  ${item}`);
}
