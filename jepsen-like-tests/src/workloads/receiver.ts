/** Implements the orderly consumer of the main traffic, which records its assignments, deliveries and acks. */
import { Client, OrdoError } from "@ordomq/client";
import { ConsumeReply, ConsumeRequest, encode } from "@ordomq/protocol";
import type { Environment, Network } from "@ordomq/transport";
import type { Recorder } from "../history/events.js";
import { queueOf } from "../history/numbering.js";
import { isMessage } from "../util/codecs.js";
import { sleep } from "../util/waiting.js";
import { valueOf } from "./bodies.js";
import { GROUP, TOPIC } from "./workloads.js";

/** Longer than any fault lasts. */
export const LONG_TIMEOUT_MS = 600_000;
/** Some handlers take a while, so that faults can occur while they run. */
const SLOW_HANDLERS = { share: 0.05, maxMs: 30 } as const;
const EXPIRY = /queue (?<queueId>\d+) .*? (?<brokerName>[\w-]+); .* from offset (?<offset>\d+)$/;

/** Simulates a handler's work. Returns null if the work takes no time. */
export function simulateWork({ clock, random }: Pick<Environment, "clock" | "random">): Promise<void> | null {
  return random.fraction() < SLOW_HANDLERS.share ? sleep(clock, random.fraction() * SLOW_HANDLERS.maxMs) : null;
}

/** Joins the consumer group under test, and returns the client. */
export async function startReceiver(
  consumer: string,
  nameServers: readonly string[],
  environment: Environment,
  record: Recorder,
): Promise<Client> {
  const { clock, random } = environment;
  const network = intercepted(environment.network, consumer, record);
  const client = await Client.open({ nameServers, connectTimeoutMs: LONG_TIMEOUT_MS }, { clock, random, network });
  const onError = (error: unknown): void => {
    if (!(error instanceof OrdoError) || error.code !== "MESSAGES_EXPIRED") return;
    const { brokerName = "", queueId, offset } = EXPIRY.exec(error.message)?.groups ?? {};
    if (offset === undefined) return record({ type: "trouble", kind: "unexpected error", detail: error.message });
    const queue = queueOf({ brokerName, queueId: Number(queueId) });
    record({ type: "missed", consumer, queue, offset: Number(offset), count: error.missed ?? 0 });
  };
  await client.pushConsumer(
    { group: GROUP, topic: TOPIC, orderly: true, from: "first", deadlineMs: LONG_TIMEOUT_MS, onError },
    async (message) => {
      const { epoch, offset } = message;
      record({ type: "deliver", consumer, queue: queueOf(message), epoch, offset, value: valueOf(message) });
      const work = simulateWork(environment);
      if (work !== null) await work;
    },
  );
  return client;
}

/**
 * The SDK shows neither assignments nor the answers to its acks, so this wrapper reads them from the connection. The
 * SDK also seldom acknowledges on a queue that it has lost. To test fencing, the wrapper answers each new assignment
 * with an ack from the previous epoch, which the broker must refuse.
 */
function intercepted(network: Network, consumer: string, record: Recorder): Network {
  const epochs = new Map<number, number>();
  return {
    call: (address, method, request, timeoutMs) => network.call(address, method, request, timeoutMs),
    close: (): void => network.close(),
    open: (address, method, listener) => {
      let brokerName = "";
      const queueAt = (queueId: number): number => queueOf({ brokerName, queueId });
      const onReply = ({ events }: ConsumeReply): void => {
        for (const { queueId, epoch, what } of events) {
          if (what?.$case !== "assigned" && what?.$case !== "acked") continue;
          const assignment = { consumer, queue: queueAt(queueId), epoch, offset: what.value.committedOffset };
          record(
            what.$case === "assigned"
              ? { type: "grant", ...assignment }
              : { type: "progress", ...assignment, fenced: what.value.fenced },
          );
        }
        const fresh = events.filter(
          ({ queueId, epoch, what }) => what?.$case === "assigned" && epochs.get(queueAt(queueId)) !== epoch,
        );
        if (fresh.length === 0) return;
        for (const { queueId, epoch } of fresh) epochs.set(queueAt(queueId), epoch);
        const acks = fresh.map(({ queueId, epoch }) => ({ queueId, epoch: epoch - 1, nextOffset: 0, ranges: [] }));
        const stale = encode(ConsumeRequest, {
          hello: undefined,
          acks,
          failures: [],
          releases: [],
          ping: 0,
          leave: false,
        });
        stream.send(method.requestType.decode(stale));
      };
      const stream = network.open(address, method, {
        onMessage: (reply): void => {
          if (isMessage(ConsumeReply, method.responseType, reply)) onReply(reply);
          listener.onMessage(reply);
        },
        onDrain: (): void => listener.onDrain?.(),
        onClose: (error): void => listener.onClose(error),
      });
      return {
        get congested(): boolean {
          return stream.congested;
        },
        send: (request): void => {
          if (isMessage(ConsumeRequest, method.requestType, request))
            brokerName ||= request.hello?.header?.brokerName ?? "";
          stream.send(request);
        },
        pause: (): void => stream.pause(),
        resume: (): void => stream.resume(),
        close: (error): void => stream.close(error),
      };
    },
  };
}
