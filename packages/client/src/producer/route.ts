import { type QueueAddress, queuesOf, slotOfKey, type Topic } from "@ordomq/protocol";
import { resolveQueue } from "../cluster/queue-choice.js";
import { invalid } from "../trouble.js";
import type { Lane } from "./lane.js";
import type { Send } from "./send.js";

export type LaneFinder = (topic: Topic, queue: QueueAddress) => Lane;

/** Selects the queue for each send, within one queue map of a topic. */
export class Route {
  readonly topic: Topic;
  /** One sender for each queue of the queue map, whether its broker group is up or not. */
  readonly lanes: readonly Lane[];
  readonly #laneFor: LaneFinder;
  #avoided: ReadonlySet<string> = new Set();
  /**
   * The senders for a send that may go to any queue: those that are available, or else those that are up, or else all.
   */
  #best: readonly Lane[];
  #turn: number;

  constructor(topic: Topic, laneFor: LaneFinder, turn: number) {
    this.topic = topic;
    this.lanes = this.#best = queuesOf(topic).map((queue) => laneFor(topic, queue));
    this.#laneFor = laneFor;
    this.#turn = turn;
  }

  /** Whether some broker group of the topic is up and not avoided. */
  get hasWantedLane(): boolean {
    return this.#best.some((lane) => this.#isWanted(lane));
  }

  /** Sets the broker groups to avoid. Also call it whenever a broker group goes down or comes back. */
  avoid(brokerNames: Iterable<string>): void {
    this.#avoided = new Set(brokerNames);
    const choices = [this.lanes.filter((lane) => this.#isWanted(lane)), this.lanes.filter(({ down }) => !down)];
    this.#best = choices.find((lanes) => lanes.length > 0) ?? this.lanes;
  }

  /** Whether the send may go to any queue. */
  isMovable({ key, queue, dedupKeys }: Send): boolean {
    return queue === null && dedupKeys.length === 0 && (key === null || this.topic.order !== "strict");
  }

  /** Returns the sender for the send's queue, or throws if the send must be refused. */
  choose({ key, queue, hold, dedupKeys }: Send): Lane {
    const { topic, lanes } = this;
    const strict = key !== null && topic.order === "strict";
    if (strict && (queue !== null || hold !== null)) {
      const what = queue === null ? "a delay or a transaction" : "a queueId";
      throw invalid(
        `topic ${topic.name} is strictly ordered, and ${what} would take a message out of its orderKey's order`,
      );
    }
    if (queue !== null) return this.#laneFor(topic, resolveQueue(topic, queue, "write"));
    const [dedupKey] = dedupKeys;
    if (key === null)
      return dedupKey === undefined
        ? nth(this.#best, this.#turn++ % this.#best.length)
        : meetingPlace(topic, lanes, dedupKey, dedupKeys);
    if (strict) return (key.lane ??= slotted(lanes, key.name));
    // A resend must reach the broker group that may have stored the first copy.
    if (dedupKey !== undefined) return slotted(lanes, key.name);
    if (key.lane?.down === false) return key.lane;
    const home = slotted(lanes, key.name);
    const stays = this.#isWanted(home) || (!home.down && !this.#isWanted(nth(this.#best, 0)));
    return (key.lane = stays ? home : slotted(this.#best, key.name));
  }

  #isWanted({ down, brokerName }: Lane): boolean {
    return !down && !this.#avoided.has(brokerName);
  }
}

/**
 * A broker group knows only the dedup keys that it has stored itself, so each dedup key must always go to the same
 * broker group.
 */
function meetingPlace(topic: Topic, lanes: readonly Lane[], first: string, dedupKeys: readonly string[]): Lane {
  if (dedupKeys.length === 1 || topic.shards.length === 1) return slotted(lanes, first);
  throw invalid(
    `topic ${topic.name} lies on several broker groups, so a batch with dedup keys needs an orderKey or a queue`,
  );
}

function slotted(lanes: readonly Lane[], key: string): Lane {
  return nth(lanes, slotOfKey(key, lanes.length));
}

function nth(lanes: readonly Lane[], slot: number): Lane {
  const lane = lanes[slot];
  if (lane === undefined) throw new Error("a topic has no queues");
  return lane;
}
