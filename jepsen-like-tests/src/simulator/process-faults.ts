/** Implements the simulator's faults of processes and clocks: crashes, pauses, power cuts and clock jumps. */
import { logUniform, oneOf } from "../util/random.js";
import type { Undo } from "../virtual/network.js";
import type { Process } from "../virtual/process.js";
import { type ActiveFault, type Fault, faultOn } from "./fault.js";

const HOUR_MS = 3_600_000;
const TEN_YEARS_MS = 10 * 365 * 86_400_000;
const MAX_CONSUMERS = 4;

function freeze(process: Process): Undo {
  process.freeze();
  return (): void => process.thaw();
}

export const PROCESS_FAULTS = {
  crash: (_brokerGroup, target): ActiveFault => faultOn(target, target.takeDown("kill")),
  stop: (_brokerGroup, target): ActiveFault => faultOn(target, target.takeDown("stop")),
  pause: (_brokerGroup, target): ActiveFault => faultOn(target, freeze(target.node.process)),
  "power-cut": (_brokerGroup, target): ActiveFault => faultOn(target, target.takeDown("powerCut")),
  blackout: ({ machines }): ActiveFault => ({
    detail: "every node",
    affectedNodes: null,
    undo: machines.map((machine) => machine.takeDown("powerCut")),
  }),
  /** Each new leader is killed or isolated before it has replicated much of its log, so that the logs diverge. */
  "leader-churn": (brokerGroup, _target, random): ActiveFault => {
    const { cluster } = brokerGroup;
    const takeOut = (name: string): void => {
      const undo =
        random() < 0.5
          ? [brokerGroup.machine(name).takeDown("kill")]
          : brokerGroup.nodes.flatMap((other) => [cluster.block(name, other), cluster.block(other, name)]);
      cluster.schedule(logUniform(random, 5, 1500), () => undo.forEach((each) => each()));
    };
    takeOut(brokerGroup.leader(random).name);
    const trigger = brokerGroup.trigger(random() < 0.5 ? "elected" : "voted", () =>
      cluster.schedule(logUniform(random, 1, 20) - 1, () => takeOut(brokerGroup.leader(random).name)),
    );
    return { detail: "each new leader", affectedNodes: null, undo: [(): void => trigger.cancel()] };
  },
  "clock-jump": (_brokerGroup, target, random): ActiveFault => {
    const { process } = target.node;
    process.wallSkewMs = logUniform(random, 100, TEN_YEARS_MS) * (random() < 0.5 ? -1 : 1);
    return faultOn(target, () => (process.wallSkewMs = 0), `by ${process.wallSkewMs} ms`);
  },
  /** A node that restarts meanwhile has the right time again. */
  "all-clocks-jump": ({ machines }, _target, random): ActiveFault => {
    const processes = machines.map(({ node }) => node.process);
    const skewMs = logUniform(random, HOUR_MS, 12 * HOUR_MS) * (random() < 0.3 ? -1 : 1);
    for (const process of processes) process.wallSkewMs = skewMs;
    const undo = processes.map((process) => (): void => void (process.wallSkewMs = 0));
    return { detail: `every node by ${skewMs} ms`, affectedNodes: null, undo };
  },
  "namesrv-loss": ({ cluster }): ActiveFault => ({
    detail: "every name server",
    affectedNodes: null,
    undo: [...cluster.nameServers].map(([name, process]) => {
      process.kill();
      return (): void => {
        if (cluster.nameServers.get(name)?.alive === false) cluster.startNameServer(name);
      };
    }),
  }),
  "pause-client": (_brokerGroup, _target, random, { clients }): ActiveFault => {
    const client = oneOf(random, clients);
    return { detail: client.name, affectedNodes: null, undo: [freeze(client)] };
  },
  "kill-consumer": (_brokerGroup, _target, random, simulation): ActiveFault | null => {
    if (simulation.consumers.size === 0) return null;
    const consumer = oneOf(random, [...simulation.consumers]);
    simulation.consumers.delete(consumer);
    consumer.process.kill();
    return { detail: consumer.process.name, affectedNodes: null, undo: [(): void => void simulation.startConsumer()] };
  },
  /** One more consumer joins, and later one leaves cleanly. */
  rebalance: (_brokerGroup, _target, random, simulation): ActiveFault | null => {
    if (simulation.consumers.size >= MAX_CONSUMERS) return null;
    void simulation.startConsumer();
    const leave = (): void => {
      if (simulation.consumers.size < 2) return;
      const consumer = oneOf(random, [...simulation.consumers]);
      simulation.consumers.delete(consumer);
      // Closing rejects when the consumer has lost a queue meanwhile.
      consumer.client.then((client) => client.close()).catch(() => {});
    };
    return { detail: "a consumer joins, and one leaves", affectedNodes: null, undo: [leave] };
  },
} satisfies Record<string, Fault>;
