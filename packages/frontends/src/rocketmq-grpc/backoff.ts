/** Builds a client's retry policy, in the form that the RocketMQ client of its language honours. */
import type { Caller } from "./caller.js";
import type { RetryPolicy } from "./schema.js";
import { fromMs } from "./time.js";

const SEND_ATTEMPTS = 3;
const SEND_DELAYS_MS = [10, 20, 40, 80, 160, 320, 640, 1280];
const MAX_INT32 = 2 ** 31 - 1;

type Client = Pick<Caller, "dialect" | "language">;

/** The producers of Java, C# and Node fail on a list of delays, and the C++ producer reads only such a list. */
export function sendPolicy(client: Client): RetryPolicy {
  const strategy = client.language === "CPP" ? listOf(SEND_DELAYS_MS) : exponentialOf(client, SEND_DELAYS_MS);
  return { maxAttempts: SEND_ATTEMPTS, strategy };
}

/**
 * Node's consumer reads only an exponential backoff. The others read a list of delays, and Python's only whole seconds.
 */
export function consumePolicy(client: Client, maxRetries: number, delaysMs: readonly number[]): RetryPolicy {
  const maxAttempts = Math.min(MAX_INT32, maxRetries + 1);
  if (client.language === "PYTHON")
    return { maxAttempts, strategy: listOf(delaysMs.map((ms) => Math.ceil(ms / 1000) * 1000)) };
  return { maxAttempts, strategy: client.dialect === "standard" ? listOf(delaysMs) : exponentialOf(client, delaysMs) };
}

function listOf(delaysMs: readonly number[]): RetryPolicy["strategy"] {
  return { $case: "customizedBackoff", value: { next: delaysMs.map(fromMs) } };
}

/**
 * An exponential backoff from the first delay to the last, in as many steps as the list has. The Node client misreads
 * the seconds of a delay as milliseconds.
 */
function exponentialOf({ dialect }: Client, delaysMs: readonly number[]): RetryPolicy["strategy"] {
  const [firstMs = 0] = delaysMs;
  const lastMs = Math.max(firstMs, delaysMs.at(-1) ?? 0);
  const multiplier = firstMs > 0 && lastMs > firstMs ? (lastMs / firstMs) ** (1 / (delaysMs.length - 1)) : 1;
  const [initial, max] = [firstMs, lastMs].map((ms) => fromMs(dialect === "node" ? ms * 1000 : ms));
  return { $case: "exponentialBackoff", value: { initial, max, multiplier } };
}
