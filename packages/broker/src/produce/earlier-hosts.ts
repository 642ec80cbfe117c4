import { messageOf, OrdoError } from "@ordomq/protocol";
import type { Cluster } from "@ordomq/routing";
import type { LeaderContext } from "../leader/leader-context.js";

/** The producer's later batches wait meanwhile. */
const ASK_TIMEOUT_MS = 1000;

/**
 * Asks the broker groups that had a key before a resize. If they do not answer, this resolves with `KEY_UNAVAILABLE`,
 * after which a producer sends the batch again at once. So a failure always takes the whole timeout.
 */
export async function askEarlierHosts<T>(
  { context: { clock }, leadership, brokerGroups }: LeaderContext,
  ask: (cluster: Cluster, deadlineAtMs: number) => Promise<T>,
): Promise<T | OrdoError> {
  const deadlineAtMs = clock.now() + ASK_TIMEOUT_MS;
  try {
    return await ask(brokerGroups.cluster, deadlineAtMs);
  } catch (error) {
    await leadership.sleep(deadlineAtMs - clock.now());
    leadership.assertActive();
    const problem = "the broker group that had the send's key before a resize cannot be asked";
    return new OrdoError("KEY_UNAVAILABLE", `${problem}: ${messageOf(error)}`);
  }
}
