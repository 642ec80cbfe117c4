/** Implements the simulator's faults that hit a whole broker group, or the links between two broker groups. */
import {
  CheckFinishedRequest,
  ExchangeTopicRequest,
  ForwardRequest,
  ForwardResetRequest,
  ReadKeyRequest,
} from "@ordomq/protocol";
import { between } from "../nemesis/partitions.js";
import { logUniform } from "../util/random.js";
import type { ActiveFault, Fault } from "./fault.js";

const CALLS_BETWEEN_LEADERS: readonly unknown[] = [
  ExchangeTopicRequest,
  CheckFinishedRequest,
  ForwardRequest,
  ForwardResetRequest,
  ReadKeyRequest,
];

export const BROKER_GROUP_FAULTS = {
  "crash-group": ({ machines, membership }): ActiveFault => ({
    detail: membership.brokerName,
    affectedNodes: null,
    undo: machines.map((machine) => machine.takeDown("kill")),
  }),
  /** The broker group keeps its leader, and nothing outside reaches it. */
  "cut-group": (brokerGroup, _target, _random, simulation): ActiveFault => {
    const { cluster, nodes, membership } = brokerGroup;
    const links = between(nodes, [...simulation.callersOf(brokerGroup), ...cluster.nameServers.keys()]);
    const undo = links.map(([from, to]) => cluster.block(from, to));
    return { detail: membership.brokerName, affectedNodes: null, undo };
  },
  /**
   * The two leaders, or all nodes of the two broker groups, cannot reach each other, while clients reach both. If only
   * one direction is blocked, calls take effect and are not answered. The connections may also break as the fault ends.
   */
  "split-groups": (brokerGroup, _target, random, { cluster, brokerGroups }): ActiveFault | null => {
    const other = brokerGroups.find((each) => each !== brokerGroup);
    if (other === undefined) return null;
    const onlyLeaders = random() < 0.6;
    const [near = [], far = []] = [brokerGroup, other].map((each) =>
      onlyLeaders ? [each.leader(random).name] : each.nodes,
    );
    const oneWay = random() < 0.4;
    const links = between(near, far).filter(([from]) => !oneWay || near.includes(from));
    const resets =
      random() < 0.5
        ? links.map(
            ([from, to]) =>
              (): void =>
                cluster.reset(from, to),
          )
        : [];
    return {
      detail: `${near.join(" ")} ${oneWay ? "is not heard by" : "|"} ${far.join(" ")}`,
      affectedNodes: null,
      undo: [...resets, ...links.map(([from, to]) => cluster.block(from, to))],
    };
  },
  /**
   * Calls between the broker groups arrive late and out of order. A partition seldom begins in the few milliseconds
   * between two steps of a resize, and this fault stretches each of them.
   */
  "slow-calls": ({ cluster }, _target, random, simulation): ActiveFault | null => {
    if (simulation.brokerGroups.length === 1) return null;
    const undo = cluster.tamper(({ from, codec }) =>
      CALLS_BETWEEN_LEADERS.includes(codec) && simulation.nodes.includes(from) ? [logUniform(random, 50, 2000)] : null,
    );
    return { detail: "between the broker groups", affectedNodes: null, undo: [undo] };
  },
} satisfies Record<string, Fault>;
