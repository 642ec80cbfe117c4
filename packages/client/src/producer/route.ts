import { type QueueAddress, queuesOf, slotOfKey, type Topic } from "@ordomq/protocol";
import { resolveQueue } from "../cluster/queue-choice.js";
import { invalid } from "../trouble.js";
import type { Lane } from "./lane.js";
import type { Send } from "./send.js";

export type LaneFinder = (topic: Topic, queue: QueueAddress) => Lane;

/** One layout of a topic, and the rules by which a send gets its queue there. */
export class Route {
  readonly topic: Topic;
  /** One for each queue of the layout, whether its group is up or not. */
  readonly lanes: readonly Lane[];
  readonly #laneFor: LaneFinder;
  #avoided: ReadonlySet<string> = new Set();
  /** Where a send goes that can go anywhere: the lanes that are wanted, else those that are up, else all. */
  #best: readonly Lane[];
  #turn: number;

  constructor(topic: Topic, laneFor: LaneFinder, turn: number) {
    this.topic = topic;
    this.lanes = this.#best = queuesOf(topic).map((queue) => laneFor(topic, queue));
    this.#laneFor = laneFor;
    this.#turn = turn;
  }

  /** Whether some group is up, and not avoided. */
  get hasWantedLane(): boolean {
    return this.#best.some((lane) => this.#isWanted(lane));
  }

  /** Call whenever a group has gone down or come back, too. */
  avoid(brokerNames: Iterable<string>): void {
    this.#avoided = new Set(brokerNames);
    const choices = [this.lanes.filter((lane) => this.#isWanted(lane)), this.lanes.filter(({ down }) => !down)];
    this.#best = choices.find((lanes) => lanes.length > 0) ?? this.lanes;
  }

  /** Whether the send may go to any queue. */
  isMovable({ key, queue, dedupKeys }: Send): boolean {
    return queue === null && dedupKeys.length === 0 && (key === null || this.topic.order !== "strict");
  }

  /** Throws if the send must be refused. */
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
    // It must meet its earlier copy.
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

/** A broker group knows only the dedup keys that it has stored, so each must go to the group that it always goes to. */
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
