/** Implements the simulator's membership changes and transfers of leadership. */
import { oneOf } from "../random.js";
import type { Fault, Strike } from "./fault.js";

/** A membership change has no undo. It is retried until it is committed, however long the step lasts. */
function begun(detail: string | null): Strike | null {
  return detail === null ? null : { detail, victims: [], undo: [] };
}

export const MEMBER_FAULTS = {
  "add-node": ({ roster }): Strike | null => begun(roster.add("voter")),
  "add-read-replica": ({ roster }): Strike | null => begun(roster.add("readReplica")),
  "remove-node": async ({ roster }, { name }): Promise<Strike | null> => {
    await roster.casualties.review();
    return begun(roster.remove(name));
  },
  "replace-node": ({ roster }, { name }, random): Strike | null => begun(roster.replace(name, random() < 0.5)),
  "transfer-leader": ({ roster }, _target, random): Strike | null => {
    const node = oneOf(random, roster.nodes);
    roster.transferLeader(node);
    return begun(`to ${node}`);
  },
} satisfies Record<string, Fault>;
