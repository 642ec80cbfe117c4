/** The admin calls that read a broker group's Raft log and archives, for backups. */
import { type BackupSource, type LogPage, OperatorDefinition } from "@ordomq/protocol";
import { AdminCall, type Cluster } from "@ordomq/routing";
import { startCall } from "./admin-call.js";
import { type BrokerOptions, brokerSchema } from "./raft-members.js";

/** The deadline applies to each read separately. */
export async function backupSource(cluster: Cluster, options: BrokerOptions, what: string): Promise<BackupSource> {
  const [call, { brokerName, deadlineMs }] = startCall(cluster, what, brokerSchema, options);
  const brokerGroup = await call.brokerGroup(brokerName);
  const { methods } = OperatorDefinition;
  const newCall = (): AdminCall => new AdminCall(cluster, deadlineMs);
  return {
    brokerName: brokerGroup.name,
    readLog: async (request) =>
      newCall().callLeader(brokerGroup, methods.readLog, { ...request, header: brokerGroup.header }),
    readArchive: async (request) =>
      newCall().callLeader(brokerGroup, methods.readArchive, { ...request, header: brokerGroup.header }),
  };
}

export async function readLog(
  cluster: Cluster,
  options: BrokerOptions,
): Promise<{ brokerName: string; pages: AsyncIterable<LogPage> }> {
  const source = await backupSource(cluster, options, "readLog");
  async function* pages(): AsyncIterable<LogPage> {
    let range = { fromIndex: 0, throughIndex: 0 };
    while (range.fromIndex <= range.throughIndex) {
      const page = await source.readLog({ ...range, listArchives: false });
      yield page;
      range = {
        fromIndex: (page.entries.at(-1)?.index ?? Infinity) + 1,
        throughIndex: range.throughIndex || page.throughIndex,
      };
    }
  }
  return { brokerName: source.brokerName, pages: pages() };
}
