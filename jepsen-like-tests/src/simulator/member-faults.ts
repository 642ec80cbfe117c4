/** Implements the simulator's membership changes and transfers of leadership. */
import { oneOf } from "../util/random.js";
import type { ActiveFault, Fault } from "./fault.js";

/** A membership change has no undo. It is retried until it is committed, however long the step lasts. */
function membershipChange(detail: string | null): ActiveFault | null {
  return detail === null ? null : { detail, affectedNodes: [], undo: [] };
}

export const MEMBER_FAULTS = {
  "add-node": ({ membership }): ActiveFault | null => membershipChange(membership.add("voter")),
  "add-read-replica": ({ membership }): ActiveFault | null => membershipChange(membership.add("readReplica")),
  "remove-node": async ({ membership }, { name }): Promise<ActiveFault | null> => {
    await membership.corruptedNodes.refresh();
    return membershipChange(membership.remove(name));
  },
  "replace-node": ({ membership }, { name }, random): ActiveFault | null =>
    membershipChange(membership.replace(name, random() < 0.5)),
  "transfer-leader": ({ membership }, _target, random): ActiveFault | null => {
    const node = oneOf(random, membership.nodes);
    membership.transferLeader(node);
    return membershipChange(`to ${node}`);
  },
} satisfies Record<string, Fault>;
