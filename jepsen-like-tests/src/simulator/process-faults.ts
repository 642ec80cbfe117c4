/** Implements the simulator's faults of processes and clocks: crashes, pauses, power cuts and clock jumps. */
import { oneOf, spread } from "../random.js";
import type { Process } from "../virtual/process.js";
import type { Undo } from "../virtual/wires.js";
import { type Fault, type Strike, strikeAt } from "./fault.js";

const HOUR_MS = 3_600_000;
const TEN_YEARS_MS = 10 * 365 * 86_400_000;
const MAX_CONSUMERS = 4;

function freeze(process: Process): Undo {
  process.freeze();
  return (): void => process.thaw();
}

export const PROCESS_FAULTS = {
  crash: (_scene, target): Strike => strikeAt(target, target.takeDown("kill")),
  stop: (_scene, target): Strike => strikeAt(target, target.takeDown("stop")),
  pause: (_scene, target): Strike => strikeAt(target, freeze(target.node.process)),
  "power-cut": (_scene, target): Strike => strikeAt(target, target.takeDown("powerCut")),
  blackout: ({ machines }): Strike => ({
    detail: "every node",
    victims: null,
    undo: machines.map((machine) => machine.takeDown("powerCut")),
  }),
  /** Each leader is lost before it has spread much of its log, so the logs come to differ. */
  "leader-churn": (scene, _target, random): Strike => {
    const { cluster } = scene;
    const fell = (name: string): void => {
      const undo =
        random() < 0.5
          ? [scene.machine(name).takeDown("kill")]
          : scene.nodes.flatMap((other) => [cluster.block(name, other), cluster.block(other, name)]);
      cluster.schedule(spread(random, 5, 1500), () => undo.forEach((each) => each()));
    };
    fell(scene.leader(random).name);
    const ambush = scene.ambush(random() < 0.5 ? "elected" : "voted", () =>
      cluster.schedule(spread(random, 1, 20) - 1, () => fell(scene.leader(random).name)),
    );
    return { detail: "each new leader", victims: null, undo: [(): void => ambush.cancel()] };
  },
  "clock-jump": (_scene, target, random): Strike => {
    const { process } = target.node;
    process.wallSkewMs = spread(random, 100, TEN_YEARS_MS) * (random() < 0.5 ? -1 : 1);
    return strikeAt(target, () => (process.wallSkewMs = 0), `by ${process.wallSkewMs} ms`);
  },
  /** A node that restarts meanwhile has the right time again. */
  "all-clocks-jump": ({ machines }, _target, random): Strike => {
    const processes = machines.map(({ node }) => node.process);
    const skewMs = spread(random, HOUR_MS, 12 * HOUR_MS) * (random() < 0.3 ? -1 : 1);
    for (const process of processes) process.wallSkewMs = skewMs;
    const undo = processes.map((process) => (): void => void (process.wallSkewMs = 0));
    return { detail: `every node by ${skewMs} ms`, victims: null, undo };
  },
  "namesrv-loss": ({ cluster }): Strike => ({
    detail: "every name server",
    victims: null,
    undo: [...cluster.nameServers].map(([name, process]) => {
      process.kill();
      return (): void => {
        if (cluster.nameServers.get(name)?.alive === false) cluster.startNameServer(name);
      };
    }),
  }),
  "pause-client": ({ clients }, _target, random): Strike => {
    const client = oneOf(random, clients);
    return { detail: client.name, victims: null, undo: [freeze(client)] };
  },
  "kill-consumer": (scene, _target, random): Strike | null => {
    if (scene.consumers.size === 0) return null;
    const consumer = oneOf(random, [...scene.consumers]);
    scene.consumers.delete(consumer);
    consumer.process.kill();
    return { detail: consumer.process.name, victims: null, undo: [(): void => void scene.startConsumer()] };
  },
  /** One more consumer joins, and later one leaves cleanly. */
  rebalance: (scene, _target, random): Strike | null => {
    if (scene.consumers.size >= MAX_CONSUMERS) return null;
    void scene.startConsumer();
    const leave = (): void => {
      if (scene.consumers.size < 2) return;
      const consumer = oneOf(random, [...scene.consumers]);
      scene.consumers.delete(consumer);
      // Closing rejects when the consumer has lost a queue meanwhile.
      consumer.client.then((client) => client.close()).catch(() => {});
    };
    return { detail: "a consumer joins, and one leaves", victims: null, undo: [leave] };
  },
} satisfies Record<string, Fault>;
