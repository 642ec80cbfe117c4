import type { Random } from "../random.js";
import type { Undo } from "../virtual/wires.js";
import type { Machine } from "./machine.js";
import type { Scene } from "./scene.js";

/** A fault that has begun. */
export interface Strike {
  readonly detail: string;
  /** Without these nodes, the group and its clients are unharmed. Null if no such nodes can be named. */
  readonly victims: readonly string[] | null;
  readonly undo: readonly Undo[];
}

/** Returns null when it cannot be done now. No virtual time may pass before it has returned. */
export type Fault = (scene: Scene, target: Machine, random: Random) => Strike | null | Promise<Strike | null>;

export function strikeAt({ name }: Machine, undo: Undo, what: string = ""): Strike {
  return { detail: `${name} ${what}`.trim(), victims: [name], undo: [undo] };
}
