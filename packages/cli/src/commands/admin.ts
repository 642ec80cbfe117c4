import type { Client } from "@ordomq/client";
import { CliError, note, printable } from "@ordomq/toolkit";
import Table from "cli-table3";
import { type ClientOptions, withClient } from "./with-client.js";

interface AdminOptions extends ClientOptions {
  readonly clusterName?: string;
  readonly json?: boolean;
}

export interface UpdateTopicOptions extends AdminOptions {
  readonly topic: string;
  readonly brokerAddr?: string;
  readonly readQueueNums?: number;
  readonly writeQueueNums?: number;
  readonly perm?: string;
  readonly order?: "true" | "false";
}

type Cell = string | number | null;

const BORDERS = ["top", "bottom", "left", "right", "mid"].flatMap((edge) => [
  edge,
  `${edge}-mid`,
  `${edge}-left`,
  `${edge}-right`,
]);

function print({ json }: AdminOptions, result: unknown, head: string[], rows: Cell[][]): void {
  const table = new Table({
    head,
    chars: { ...Object.fromEntries(BORDERS.map((part) => [part, ""])), middle: "  " },
    style: { head: [], border: [], "padding-left": 0, "padding-right": 0 },
  });
  table.push(...rows.map((row) => row.map((cell) => printable(String(cell ?? "-")))));
  process.stdout.write(`${json ? JSON.stringify(result, null, 2) : table.toString().replaceAll(/ +$/gm, "")}\n`);
}

export function clusterList(options: AdminOptions): Promise<void> {
  return withClient(options, async ({ admin }) => {
    const nodes = (await admin.clusterList()).filter(
      ({ clusterName }) => clusterName === (options.clusterName ?? clusterName),
    );
    const rows = nodes.map((node) => [
      node.clusterName,
      node.brokerName,
      node.nodeId,
      node.brokerId,
      node.address || null,
      node.role,
      node.term,
      node.commitIndex,
    ]);
    print(options, nodes, ["CLUSTER", "BROKER", "NODE", "ID", "ADDRESS", "ROLE", "TERM", "COMMIT"], rows);
    if (nodes.length === 0)
      note(`No broker${options.clusterName ? ` of cluster ${options.clusterName}` : ""} is registered.`);
  });
}

export async function updateTopic(options: UpdateTopicOptions): Promise<void> {
  const {
    topic,
    clusterName: cluster,
    brokerAddr,
    writeQueueNums = options.readQueueNums,
    readQueueNums = writeQueueNums,
  } = options;
  if (readQueueNums !== writeQueueNums)
    throw new CliError("-r and -w differ, but this version has one queue count for reading and writing");
  if ((options.perm ?? "6") !== "6")
    throw new CliError("-p must be 6: in this version every topic can be read and written");
  await withClient(options, async (client) => {
    const brokerNames = brokerAddr === undefined ? undefined : [await groupOf(client, brokerAddr)];
    const order = options.order === "true" ? "strict" : "normal";
    const created = await client.admin.createTopic({ topic, queues: writeQueueNums, order, cluster, brokerNames });
    const rows = created.shards.map(({ brokerName, queues }) => [topic, brokerName, queues, order]);
    print(options, created, ["TOPIC", "BROKER", "QUEUES", "ORDER"], rows);
  });
}

async function groupOf({ admin }: Client, nameOrAddress: string): Promise<string> {
  if (!nameOrAddress.includes(":")) return nameOrAddress;
  const node = (await admin.clusterList()).find(({ address }) => address === nameOrAddress);
  if (node === undefined)
    throw new CliError(`no registered broker has the address ${nameOrAddress}; see ordo admin clusterList`);
  return node.brokerName;
}
