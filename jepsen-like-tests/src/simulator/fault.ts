/** Defines the interface that every fault of the simulator implements. */
import type { Random } from "../random.js";
import type { Undo } from "../virtual/wires.js";
import type { Machine } from "./machine.js";
import type { Scene } from "./scene.js";

/** A fault that has begun. */
export interface Strike {
  readonly detail: string;
  /** The nodes that the fault impairs; the other nodes and the clients are healthy. Null if there is no such set. */
  readonly victims: readonly string[] | null;
  readonly undo: readonly Undo[];
}

/** Injects a fault, or returns null if it is not possible at the moment. No virtual time may pass before it returns. */
export type Fault = (scene: Scene, target: Machine, random: Random) => Strike | null | Promise<Strike | null>;

export function strikeAt({ name }: Machine, undo: Undo, what: string = ""): Strike {
  return { detail: `${name} ${what}`.trim(), victims: [name], undo: [undo] };
}
