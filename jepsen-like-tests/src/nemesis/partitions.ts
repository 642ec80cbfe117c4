/** Defines the shapes of network partition that both runners inject. */
import { type Random, shuffled } from "../util/random.js";
import { minorityOf } from "./corruption.js";

export interface Partition {
  readonly detail: string;
  /** The blocked links. What the first of each pair sends does not reach the second. */
  readonly links: readonly (readonly [from: string, to: string])[];
  /** The nodes that the partition impairs. All other nodes still reach each other. */
  readonly affectedNodes: readonly string[];
}

/** Builds a partition. `order` lists every node, with the target first. */
type Shape = (order: readonly string[], random: Random) => Partition;

export function between(side: readonly string[], other: readonly string[]): Partition["links"] {
  return side.flatMap((a) => other.flatMap((b) => [[a, b] as const, [b, a] as const]));
}

function split(order: readonly string[], size: number): Partition {
  const [side, rest] = [order.slice(0, size), order.slice(size)];
  return { detail: `${side.join(" ")} | ${rest.join(" ")}`, links: between(side, rest), affectedNodes: side };
}

export const PARTITIONS = {
  isolate: (order): Partition => split(order, 1),
  halves: (order): Partition => split(order, minorityOf(order.length)),
  bridge: (order): Partition => {
    const size = minorityOf(order.length);
    const [side, middle, rest] = [order.slice(0, size), order[size], order.slice(size + 1)];
    return {
      detail: `${side.join(" ")} and ${rest.join(" ")} reach only ${middle}`,
      links: between(side, rest),
      affectedNodes: side,
    };
  },
  /** Each node hears from a different majority. With three nodes that needs one-way links. */
  ring: (order): Partition => {
    const { length } = order;
    const reach = (from: number, to: number): boolean =>
      (from + 1) % length === to || (length > 3 && (to + 1) % length === from);
    const links = order.flatMap((a, i) => order.flatMap((b, j) => (i === j || reach(i, j) ? [] : [[a, b] as const])));
    return { detail: [...order, order[0]].join(length > 3 ? " - " : " > "), links, affectedNodes: order };
  },
  "one-way": ([target = "", ...others], random): Partition => {
    const peers = others.slice(0, random() < 0.5 ? 1 : undefined);
    const inbound = random() < 0.5;
    return {
      detail: `${target} ${inbound ? "does not hear" : "is not heard by"} ${peers.join(" ")}`,
      links: peers.map((peer) => (inbound ? [peer, target] : [target, peer])),
      affectedNodes: [target],
    };
  },
} as const satisfies Record<string, Shape>;

export function partitionAround(
  shape: keyof typeof PARTITIONS,
  target: string,
  nodes: readonly string[],
  random: Random,
): Partition {
  return PARTITIONS[shape]([target, ...shuffled(random, nodes).filter((node) => node !== target)], random);
}
