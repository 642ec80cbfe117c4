/**
 * Implements the simulator's network faults: partitions, delays, resets, and lost, duplicated or reordered messages.
 */
import { PeerFrame, ProduceRequest } from "@ordomq/protocol";
import { partitionAround, type PARTITIONS } from "../nemesis/partitions.js";
import { isMessage } from "../util/codecs.js";
import { logUniform, oneOf, type Random } from "../util/random.js";
import type { Packet } from "../virtual/network.js";
import { type ActiveFault, type Fault, faultOn } from "./fault.js";

/**
 * Raft's messages and a producer's batches must survive loss, duplication and reordering. The other streams rely on TCP
 * to keep their messages complete and in order.
 */
function mayBeTamperedWith({ codec, message }: Packet): boolean {
  if (isMessage(ProduceRequest, codec, message))
    return (message.packed !== undefined || message.batches.length > 0) && message.fences.length === 0;
  return isMessage(PeerFrame, codec, message);
}

function tampering(delaysOf: (random: Random) => number[]): Fault {
  return ({ cluster }, target, random): ActiveFault => {
    const percent = logUniform(random, 5, 60);
    const everywhere = random() < 0.5;
    const undo = cluster.tamper((packet) => {
      const touched = everywhere || packet.from === target.name || packet.to === target.name;
      return touched && mayBeTamperedWith(packet) && 100 * random() < percent ? delaysOf(random) : null;
    });
    return { detail: `${percent}% at ${everywhere ? "every node" : target.name}`, affectedNodes: null, undo: [undo] };
  };
}

function partition(shape: keyof typeof PARTITIONS): Fault {
  return ({ cluster, nodes }, target, random): ActiveFault => {
    const { detail, links, affectedNodes } = partitionAround(shape, target.name, nodes, random);
    return { detail, affectedNodes, undo: links.map(([from, to]) => cluster.block(from, to)) };
  };
}

export const NETWORK_FAULTS = {
  drop: tampering(() => []),
  duplicate: tampering((random) => [0, logUniform(random, 1, 3000)]),
  reorder: tampering((random) => [logUniform(random, 1, 3000)]),
  isolate: partition("isolate"),
  halves: partition("halves"),
  bridge: partition("bridge"),
  ring: partition("ring"),
  "one-way": partition("one-way"),
  delay: ({ cluster }, { name }, random, { nodes }): ActiveFault => {
    const ms = logUniform(random, 5, 1000);
    const undo = nodes.flatMap((other) => [cluster.delay(name, other, ms), cluster.delay(other, name, ms)]);
    return { detail: `${name} by ${ms} ms`, affectedNodes: [name], undo };
  },
  reset: ({ cluster }, target): ActiveFault => {
    cluster.reset(target.name);
    return faultOn(target, () => {});
  },
  /** Requests arrive and their answers never do. */
  "lost-acks": (brokerGroup, { name }, _random, simulation): ActiveFault => {
    const { cluster } = brokerGroup;
    const callers = simulation.callersOf(brokerGroup);
    const resets = callers.map((caller) => (): void => cluster.reset(name, caller));
    const blocks = callers.map((caller) => cluster.block(name, caller));
    return { detail: name, affectedNodes: null, undo: [...resets, ...blocks] };
  },
  "cut-client": ({ cluster }, _target, random, { clients, nodes }): ActiveFault => {
    const { name } = oneOf(random, clients);
    return {
      detail: name,
      affectedNodes: null,
      undo: nodes.flatMap((node) => [cluster.block(name, node), cluster.block(node, name)]),
    };
  },
} satisfies Record<string, Fault>;
