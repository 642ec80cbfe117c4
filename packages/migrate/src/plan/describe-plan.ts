/** Tells the operator what a migration will copy, and what it cannot carry. */
import { deadLetterTopic } from "@ordomq/protocol";
import { mapConcurrently } from "../concurrently.js";
import { boundsOfTopic, connectedConsumers } from "../source/broker-state.js";
import { SYSTEM_TOPIC } from "../source/names.js";
import { pendingWorkOf } from "../source/pending-work.js";
import type { SourceCluster } from "../source/source-cluster.js";
import type { PlacedShard } from "./layout.js";
import type { Survey } from "./survey.js";

interface PlannedTopic {
  readonly name: string;
  readonly order: "strict" | "normal";
  readonly perm: number;
  readonly shards: readonly PlacedShard[];
}

export interface Plan {
  readonly brokerNames: readonly string[];
  readonly topics: readonly (PlannedTopic & { readonly messages: number })[];
  readonly groups: readonly string[];
  readonly deadLetters: number;
  /** The selected topics that an earlier run has cut over. They are left as they are. */
  readonly finished: readonly string[];
  readonly notCarried: readonly string[];
  /** The migration does not start while there are any. */
  readonly obstacles: readonly string[];
}

const NEVER_CARRIED = [
  "offsets, offset ids and store times: a copy is stored anew, and each queue begins at offset 0",
  "offsets that clients keep themselves, as broadcasting consumers do",
  "accounts, the brokers' settings and message traces",
];

export async function describePlan(
  source: SourceCluster,
  survey: Survey,
  planned: readonly PlannedTopic[],
): Promise<Omit<Plan, "finished" | "obstacles">> {
  const sizeOf = async (topic: string): Promise<number> => {
    let messages = 0;
    for (const { name, topics } of survey.brokers) {
      const queues = topics.get(topic)?.readQueueNums ?? 0;
      for (const { start, end } of queues === 0 ? [] : await boundsOfTopic(source, name, topic, queues))
        messages += end - start;
    }
    return messages;
  };
  const names = new Set(planned.map(({ name }) => name));
  const groups = survey.groupsOf(names);
  const letters = await mapConcurrently(
    groups.map(deadLetterTopic).filter((topic) => survey.selects(topic)),
    8,
    sizeOf,
  );
  const notCarried = [...NEVER_CARRIED];
  const abandoned = await sizeOf(SYSTEM_TOPIC.abandonedTransactions);
  if (abandoned > 0) notCarried.push(`transactions that RocketMQ has stopped checking: ${abandoned}`);
  for (const broker of survey.brokers) {
    for (const work of await pendingWorkOf(source, broker, names))
      notCarried.push(`${work} (the cut-over waits for them)`);
    if (broker.config.get("enableLmq") === "true") notCarried.push(`the light message queues of ${broker.name}`);
    for (const group of groups)
      if ((await connectedConsumers(source, broker.name, group)) === "broadcasting")
        notCarried.push(`the places of consumer group ${group}, which is broadcasting`);
  }
  for (const name of names) {
    if (survey.topics.get(name)?.copies.some(({ attributes }) => attributes?.get("cleanup.policy") === "COMPACTION"))
      notCarried.push(`the compaction of topic ${name}, whose messages will expire by age`);
  }
  return {
    brokerNames: survey.brokers.map(({ name }) => name),
    topics: await mapConcurrently(planned, 8, async (topic) => ({ ...topic, messages: await sizeOf(topic.name) })),
    groups,
    deadLetters: letters.reduce((sum, count) => sum + count, 0),
    notCarried: [...new Set(notCarried)],
  };
}
