/** The admin call that reads a broker group's Raft log, for backups. */
import { type LogPage, OperatorDefinition } from "@ordomq/protocol";
import type { Cluster } from "@ordomq/routing";
import { AdminCall, startCall } from "./admin-call.js";
import { type BrokerOptions, brokerSchema } from "./raft-members.js";

/** The deadline applies to each page separately. */
export async function readLog(
  cluster: Cluster,
  options: BrokerOptions,
): Promise<{ brokerName: string; pages: AsyncIterable<LogPage> }> {
  const [call, { brokerName, deadlineMs }] = startCall(cluster, "readLog", brokerSchema, options);
  const brokerGroup = await call.brokerGroup(brokerName);
  async function* pages(): AsyncIterable<LogPage> {
    let range = { fromIndex: 0, throughIndex: 0 };
    while (range.fromIndex <= range.throughIndex) {
      const page = await new AdminCall(cluster, deadlineMs).callLeader(
        brokerGroup,
        OperatorDefinition.methods.readLog,
        {
          header: brokerGroup.header,
          ...range,
        },
      );
      yield page;
      range = {
        fromIndex: (page.entries.at(-1)?.index ?? Infinity) + 1,
        throughIndex: range.throughIndex || page.throughIndex,
      };
    }
  }
  return { brokerName: brokerGroup.name, pages: pages() };
}
