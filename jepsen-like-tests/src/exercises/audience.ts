import type { Client, Message, PullConsumer, PushConsumerOptions } from "@ordomq/client";
import { sleep } from "../waiting.js";
import { valueOf } from "../workloads/bodies.js";
import { FILTERED_TOPICS, FOREVER_MS, GROUP, orderingOf, queueNumberOf, RETRY_DELAY_MS, TOPICS } from "./exercises.js";
import type { Mortal } from "./mortal.js";
import type { Venue } from "./venue.js";

const SEATS = ["a", "b"] as const;
const LEASE_MS = 300;
const LONGEST_FREEZE_MS = 4000;

/** Runs the two consumers of a feature workload, which crash, pause, leave and rejoin. */
export class Audience {
  readonly names: readonly string[];
  readonly #venue: Venue;
  readonly #seats = new Map<string, Mortal>();
  /** How often each message has failed, by consumer group or broadcasting instance, and value. */
  readonly #failures = new Map<string, number>();
  #started = 0;

  constructor(venue: Venue) {
    this.#venue = venue;
    this.names = venue.exercise.push?.broadcast ? SEATS : [GROUP];
  }

  async start(): Promise<void> {
    await Promise.all(SEATS.map((seat) => this.#join(seat)));
  }

  /** Pauses, closes or kills one consumer. Resolves once that instance has a running consumer again. */
  async churn(): Promise<void> {
    const seat = SEATS[Math.floor(this.#venue.chance() * SEATS.length)] ?? SEATS[0];
    const mortal = this.#seats.get(seat);
    const lot = this.#venue.chance();
    if (mortal === undefined) return;
    if (lot < 0.3) {
      mortal.freeze();
      await sleep(this.#venue.environment.clock, this.#venue.chance() * LONGEST_FREEZE_MS);
      return mortal.thaw();
    }
    if (lot < 0.6) await (await mortal.client).close().catch(this.#venue.tolerating("closing", "QUEUE_LOST"));
    mortal.kill();
    await this.#join(seat);
  }

  /** Retries on a conflict, since the leader may not know yet that a broadcasting instance's last consumer is dead. */
  async #join(seat: string): Promise<void> {
    const { clock } = this.#venue.environment;
    const mortal = this.#venue.spawn();
    const consumer = `${seat}${this.#started++}`;
    this.#seats.set(seat, mortal);
    const client = await mortal.client;
    const refused = this.#venue.tolerating("subscribing", "GROUP_CONFLICT");
    while ((await this.#subscribe(client, mortal, seat, consumer).catch(refused)) === null) await sleep(clock, 200);
  }

  async #subscribe(client: Client, mortal: Mortal, seat: string, consumer: string): Promise<unknown> {
    const { push: { batchSize, ...push } = {}, pull, filtered, defaults } = this.#venue.exercise;
    const audience = this.names.includes(seat) ? seat : GROUP;
    const begin = (message: Message, fails: boolean = this.#fails(audience, message)): boolean => {
      const { epoch, offset, attempt } = message;
      const where = { audience, consumer, queue: queueNumberOf(message), epoch, offset };
      const wallMs = mortal.environment.clock.wallNow();
      this.#venue.record({ type: "handle", ...where, value: valueOf(message), attempt, succeeds: !fails, wallMs });
      return !fails;
    };
    const options = {
      group: GROUP,
      topics: filtered ? FILTERED_TOPICS : TOPICS,
      instance: seat,
      ...(defaults ? {} : { from: "first" }),
      retryDelayMs: RETRY_DELAY_MS,
      deadlineMs: FOREVER_MS,
      onError: (): void => {},
    } as const satisfies PushConsumerOptions;
    if (pull !== undefined) {
      const puller = await client.pullConsumer({ ...options, leaseMs: LEASE_MS, ...pull });
      this.#pull(puller, mortal, begin).catch(this.#venue.tolerating("polling"));
      return puller;
    }
    const running = new Set<string>();
    const handle = async (messages: Message[]): Promise<void> => {
      const fails = messages.map((message) => this.#fails(audience, message)).includes(true);
      for (const message of messages) begin(message, fails);
      const [first] = messages;
      const ordering = orderingOf(this.#venue.exercise);
      const lane = `${first && queueNumberOf(first)}/${ordering === "key" ? first?.orderKey : ""}`;
      if (ordering !== "none" && running.has(lane)) {
        this.#venue.record({ type: "trouble", kind: "overlapping handlers", detail: `${consumer} ran two on ${lane}` });
      }
      running.add(lane);
      // When an administrator dead-letters a message, its ordering group is unblocked at once. So a handler that fails
      // must not keep running.
      if (!fails && this.#venue.chance() < 0.3) await sleep(mortal.environment.clock, this.#venue.chance() * 40);
      running.delete(lane);
      if (fails) throw new Error("as planned");
    };
    return batchSize === undefined
      ? client.pushConsumer({ ...options, ...push }, (message) => handle([message]))
      : client.pushConsumer({ ...options, ...push, batchSize }, handle);
  }

  async #pull(puller: PullConsumer, mortal: Mortal, begin: (message: Message) => boolean): Promise<void> {
    const late = this.#venue.tolerating("a pull consumer's call", "QUEUE_LOST", "LEASE_EXPIRED");
    const work = async (message: Message): Promise<void> => {
      // Half of the failures are leases that expire.
      if (!begin(message)) return message.attempt % 2 === 0 ? puller.nack(message) : undefined;
      if (message.offset % 7 === 0) {
        await puller.extend(message, 3 * LEASE_MS);
        await sleep(mortal.environment.clock, 1.5 * LEASE_MS);
      }
      await puller.ack(message);
      this.#venue.record({ type: "confirmed", value: valueOf(message) ?? 0, epoch: message.epoch });
    };
    for await (const message of puller) work(message).catch(late);
  }

  #fails(audience: string, message: Message): boolean {
    const value = valueOf(message) ?? 0;
    const { failures = 0 } = this.#venue.exercise;
    const before = this.#failures.get(`${audience}/${value}`) ?? 0;
    if (value % (failures === Infinity ? 25 : 5) !== 0 || before >= failures) return false;
    this.#failures.set(`${audience}/${value}`, before + 1);
    return true;
  }
}
