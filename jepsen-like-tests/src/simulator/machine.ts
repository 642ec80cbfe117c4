import { messageOf } from "@ordomq/protocol";
import { recordLogLine } from "../history/broker-log.js";
import type { Recorder } from "../history/events.js";
import type { Undo } from "../virtual/network.js";
import type { VirtualNode } from "../virtual/node.js";
import type { Process } from "../virtual/process.js";
import type { World } from "../virtual/world.js";

const RESTART_AFTER_MS = 300;

/** Keeps a virtual node running unless a fault has taken it down, as a service manager would. */
export class Machine {
  readonly node: VirtualNode;
  readonly name: string;
  /** Whether the disk has been failing reads at random, in which case the node may halt. */
  badReads = false;
  readonly #world: World;
  readonly #record: Recorder;
  #downCount = 0;
  #stopping: Process | null = null;

  constructor(world: World, node: VirtualNode, group: number, record: Recorder) {
    this.node = node;
    this.name = node.name;
    this.#world = world;
    this.#record = record;
    node.mayHalt = true;
    node.logListeners.push((line) => recordLogLine(node.name, line, record, group));
    node.onHalt = (cause): void => this.#onFailure(cause);
  }

  ensureRunning(): void {
    if (this.#downCount > 0 || this.node.process.alive) return;
    this.node.start().catch((cause: unknown) => {
      this.node.kill();
      this.#onFailure(cause);
    });
  }

  /**
   * Takes the node down until the returned function is called. A node that is still stopping by then, or is stopped
   * twice, is killed.
   */
  takeDown(how: "kill" | "powerCut" | "stop"): Undo {
    const { node } = this;
    const { process } = node;
    this.#downCount++;
    const graceful = how === "stop" && node.running && this.#stopping !== process;
    this.#stopping = process;
    if (graceful) node.stop().catch((cause: unknown) => this.#onFailure(cause));
    else node[how === "stop" ? "kill" : how]();
    return (): void => {
      if (process.alive) node.kill();
      this.#downCount--;
      this.ensureRunning();
    };
  }

  /** A node may halt when a sync fails, or when its disk is full as it starts. Corruption must not halt it. */
  #onFailure(cause: unknown): void {
    const message = messageOf(cause);
    const expected = this.badReads ? /^(EIO|the store is corrupt)/ : /^EIO.*sync/;
    if (expected.test(message) || (this.node.broker === null && message.startsWith("ENOSPC")))
      this.#world.schedule(RESTART_AFTER_MS, () => this.ensureRunning());
    else this.#record({ type: "trouble", kind: "crash", detail: `${this.name}: ${message}` });
  }
}
