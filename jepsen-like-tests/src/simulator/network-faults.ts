/**
 * Implements the simulator's network faults: partitions, delays, resets, and lost, duplicated or reordered messages.
 */
import { PeerFrame, ProduceRequest } from "@ordomq/protocol";
import { isMessage } from "../codecs.js";
import { cutAround, type CUTS } from "../cuts.js";
import { oneOf, type Random, spread } from "../random.js";
import type { Packet } from "../virtual/wires.js";
import { type Fault, type Strike, strikeAt } from "./fault.js";

/**
 * Raft's messages and a producer's batches must survive loss, duplication and reordering. The other streams rely on TCP
 * to keep their messages complete and in order.
 */
function isFairGame({ codec, message }: Packet): boolean {
  if (isMessage(ProduceRequest, codec, message)) return message.batches.length > 0 && message.seals.length === 0;
  return isMessage(PeerFrame, codec, message);
}

function tampering(holds: (random: Random) => number[]): Fault {
  return ({ cluster }, target, random): Strike => {
    const percent = spread(random, 5, 60);
    const everywhere = random() < 0.5;
    const undo = cluster.tamper((packet) => {
      const touched = everywhere || packet.from === target.name || packet.to === target.name;
      return touched && isFairGame(packet) && 100 * random() < percent ? holds(random) : null;
    });
    return { detail: `${percent}% at ${everywhere ? "every node" : target.name}`, victims: null, undo: [undo] };
  };
}

function cut(shape: keyof typeof CUTS): Fault {
  return ({ cluster, nodes }, target, random): Strike => {
    const { detail, links, victims } = cutAround(shape, target.name, nodes, random);
    return { detail, victims, undo: links.map(([from, to]) => cluster.block(from, to)) };
  };
}

export const NETWORK_FAULTS = {
  drop: tampering(() => []),
  duplicate: tampering((random) => [0, spread(random, 1, 3000)]),
  reorder: tampering((random) => [spread(random, 1, 3000)]),
  isolate: cut("isolate"),
  halves: cut("halves"),
  bridge: cut("bridge"),
  ring: cut("ring"),
  "one-way": cut("one-way"),
  delay: ({ cluster, nodes }, { name }, random): Strike => {
    const ms = spread(random, 5, 1000);
    const undo = nodes.flatMap((other) => [cluster.delay(name, other, ms), cluster.delay(other, name, ms)]);
    return { detail: `${name} by ${ms} ms`, victims: [name], undo };
  },
  reset: ({ cluster }, target): Strike => {
    cluster.reset(target.name);
    return strikeAt(target, () => {});
  },
  /** Requests arrive and their answers never do. */
  "lost-acks": ({ cluster, clients }, { name }): Strike => {
    const resets = clients.map((client) => (): void => cluster.reset(name, client.name));
    const blocks = clients.map((client) => cluster.block(name, client.name));
    return { detail: name, victims: null, undo: [...resets, ...blocks] };
  },
  "cut-client": ({ cluster, clients, nodes }, _target, random): Strike => {
    const { name } = oneOf(random, clients);
    return {
      detail: name,
      victims: null,
      undo: nodes.flatMap((node) => [cluster.block(name, node), cluster.block(node, name)]),
    };
  },
} satisfies Record<string, Fault>;
