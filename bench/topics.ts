/** This module measures what creating a topic costs when few topics exist, and when thousands do. */
import { join } from "node:path";
import { LoadGenerator } from "../packages/cli/src/bench/load.js";
import { withBrokerGroup } from "./clusters/ordomq.js";
import { finished, processorMs } from "./measures.js";
import { checkTarget, show } from "./report.js";
import type { BenchOptions } from "./setup.js";

const SAMPLE = 200;
const FILLING_AT_ONCE = 64;

interface Cost {
  readonly p50: number;
  readonly nameServerMs: number;
  readonly brokersMs: number;
}

export function manyTopics(directory: string, { topics }: BenchOptions): Promise<void> {
  console.log("\nCreating a topic");
  return withBrokerGroup(join(directory, "topics"), {}, async ({ client, cluster }) => {
    let topicCount = 0;
    const createOne = (): Promise<unknown> =>
      client.admin.createTopic({ topic: `topic${topicCount++}`, order: "strict" });
    const create = (count: number, inFlight: number): Promise<LoadGenerator> =>
      finished(new LoadGenerator(createOne, { inFlight }, count));
    const usedMs = (role: "nameServers" | "brokers"): number =>
      cluster[role].reduce((sum, server) => sum + processorMs(server), 0);
    const sample = async (): Promise<Cost> => {
      const existing = topicCount;
      const before = { nameServers: usedMs("nameServers"), brokers: usedMs("brokers") };
      const { latencies } = await create(SAMPLE, 1);
      return {
        p50: show(`p50 in ms, from ${existing} topics on`, [latencies.percentiles.p50]),
        nameServerMs: show("  processor ms of the name server", [
          (usedMs("nameServers") - before.nameServers) / SAMPLE,
        ]),
        brokersMs: show("  processor ms of the three brokers", [(usedMs("brokers") - before.brokers) / SAMPLE]),
      };
    };
    await create(topics - 2 * SAMPLE, FILLING_AT_ONCE);
    await create(2 * SAMPLE, 1);
    const many = await sample();
    // The few come last, since new processes are slow at first, which would hide a cost that grows.
    const deleteOne = (): Promise<unknown> => client.admin.deleteTopic({ topic: `topic${--topicCount}` });
    await finished(new LoadGenerator(deleteOne, { inFlight: FILLING_AT_ONCE }, topicCount));
    const few = await sample();
    checkTarget("the ratio of the times", many.p50 / few.p50, "at most", 1.5);
    checkTarget("the ratio for the name server", many.nameServerMs / few.nameServerMs, "at most", 1.5);
    show("the ratio for the brokers", [many.brokersMs / few.brokersMs]);
  });
}
