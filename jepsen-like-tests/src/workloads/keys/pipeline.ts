/** Implements the workload `pipeline`: two stages that consume one topic and emit to the next. */
import { eventually, sleep } from "../../util/waiting.js";
import { SupervisedClient } from "../features/supervised-client.js";
import { KeyTraffic } from "./key-traffic.js";
import type { Finish, KeyContext, KeyProgram } from "./key-workload.js";
import { Stage } from "./stage.js";
import { readStored } from "./stored.js";

const TOPICS = ["stage-a", "stage-b", "stage-c"] as const;
const KEYS = 8;
const CONSUMERS_PER_STAGE = 2;
const CHURN_EVERY_MS = 600;
/** A second copy of an emitted message could still be on its way to another broker group. */
const QUIET_MS = 500;

export const pipelineProgram: KeyProgram = {
  topics: TOPICS,
  audiences: TOPICS.slice(0, -1),
  resizeEveryMs: 300,
  start,
};

async function start(context: KeyContext): Promise<Finish> {
  const { env, loops, admin } = context;
  const { clock } = env.environment;
  const [a, b, c] = TOPICS;
  const traffic = await KeyTraffic.start(context, a, KEYS);
  const stages = [new Stage(env, a, b, c), new Stage(env, b, c, c)];
  for (const stage of stages) {
    const consumers = Array.from(
      { length: CONSUMERS_PER_STAGE },
      () => new SupervisedClient(env, (client, app) => stage.subscribe(client, app)),
    );
    await Promise.all(consumers.map((consumer) => consumer.start()));
    loops.repeat(CHURN_EVERY_MS, () => env.oneOf(consumers).churn());
  }

  return async (limitMs): Promise<void> => {
    await traffic.sendOnEveryKey();
    await eventually(clock, limitMs, async () => {
      await sleep(clock, QUIET_MS);
      const stored = await readStored(admin, TOPICS);
      return stages.every((stage) => stage.isDone(stored));
    });
    await sleep(clock, QUIET_MS);
  };
}
