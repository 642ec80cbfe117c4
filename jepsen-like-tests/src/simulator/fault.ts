/** Defines the interface that every fault of the simulator implements. */
import type { Random } from "../util/random.js";
import type { Undo } from "../virtual/network.js";
import type { Machine } from "./machine.js";
import type { SimulatedBrokerGroup } from "./simulated-broker-group.js";
import type { Simulation } from "./simulation.js";

/** A fault that has begun. */
export interface ActiveFault {
  readonly detail: string;
  /** The nodes that the fault impairs; the other nodes and the clients are healthy. Null if there is no such set. */
  readonly affectedNodes: readonly string[] | null;
  readonly undo: readonly Undo[];
}

/** Injects a fault, or returns null if it is not possible at the moment. No virtual time may pass before it returns. */
export type Fault = (
  brokerGroup: SimulatedBrokerGroup,
  target: Machine,
  random: Random,
  simulation: Simulation,
) => ActiveFault | null | Promise<ActiveFault | null>;

export function faultOn({ name }: Machine, undo: Undo, what: string = ""): ActiveFault {
  return { detail: `${name} ${what}`.trim(), affectedNodes: [name], undo: [undo] };
}
