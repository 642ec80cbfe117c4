/** Implements the consumer of the workload `rocketmq`. */
import { slotOfKey } from "@ordomq/protocol";
import { systemClock as clock, systemRandomness as random } from "@ordomq/runtime";
import type { ConsumeResult, MessageView } from "rocketmq-client-nodejs";
import type { Recorder } from "../../history/events.js";
import { eventually } from "../../util/waiting.js";
import { valueOf } from "../bodies.js";
import { LONG_TIMEOUT_MS, simulateWork } from "../receiver.js";
import { GROUP, ROCKETMQ, TOPIC } from "../workloads.js";
import type { Library } from "./library.js";

/** Starts a push consumer through the first access point that answers, and records what it handles. */
export async function startFifoReceiver(
  consumer: string,
  library: Library,
  accessPoints: readonly string[],
  record: Recorder,
): Promise<void> {
  const consume = async (message: MessageView): Promise<ConsumeResult> => {
    const { body, messageGroup: orderKey = "", offset = 0, deliveryAttempt: epoch = 0 } = message;
    // The event is recorded after the work, so that a later handler that overlaps this one shows as a reordering.
    await simulateWork({ clock, random });
    const queue = slotOfKey(orderKey, ROCKETMQ.queues);
    record({ type: "deliver", consumer, queue, epoch, offset, value: valueOf({ body, orderKey }) });
    return library.ConsumeResult.SUCCESS;
  };
  let tries = 0;
  const start = (): Promise<boolean> =>
    new library.PushConsumer({
      endpoints: accessPoints[tries++ % accessPoints.length] ?? "",
      namespace: "",
      consumerGroup: GROUP,
      subscriptions: new Map([[TOPIC, "*"]]),
      messageListener: { consume },
      enableFifoConsumeAccelerator: true,
    })
      .startup()
      .then(
        () => true,
        () => false,
      );
  if (!(await eventually(clock, LONG_TIMEOUT_MS, start))) throw new Error("no access point let the consumer start");
}
