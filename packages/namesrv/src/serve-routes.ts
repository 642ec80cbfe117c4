/** This module serves the NameServer gRPC service from a route table, and expires brokers that stop registering. */
import { NameServerDefinition, type Registration } from "@ordomq/protocol";
import { type Clock, every, type Timer } from "@ordomq/runtime";
import type { Router } from "@ordomq/transport";
import type { Logger } from "pino";
import { checkRegistration } from "./registration.js";
import { RouteTable } from "./route-table.js";

const SCAN_EVERY_MS = 10_000;

/** The caller must cancel `scan` when the server stops. */
export function serveRoutes(
  router: Router,
  clock: Clock,
  log: Logger,
  brokerTimeoutMs: number,
): { table: RouteTable; scan: Timer } {
  const table = new RouteTable();
  const { register, getRoute, getCluster } = NameServerDefinition.methods;
  router.unary(getRoute, ({ topic }) => table.route(topic, clock.now()));
  router.unary(getCluster, () => ({ groups: table.groups() }));
  router.stream(register, (stream) => {
    const state = { open: true };
    return {
      onMessage(registration: Registration): void {
        checkRegistration(registration);
        const { brokerName, nodeId, address, isLeader, term, leaving, increment } = registration;
        const leavesGap = table.leavesGap(registration);
        if (!leavesGap && table.register(registration, clock.now(), state))
          log.info({ brokerName, nodeId, address }, "broker registered");
        else log.debug({ brokerName, nodeId, isLeader, term, leaving }, "broker heartbeat");
        if (stream.congested) return;
        const superseded = table.isSuperseded(registration);
        // The interval follows the timeout, so that a short timeout does not expire a healthy broker.
        const heartbeatIntervalMs = Math.ceil(brokerTimeoutMs / 3);
        // Finding foreign topics takes a look at every topic, so it is done only for a registration that lists them all.
        const offersTopics = isLeader && !superseded && increment === undefined;
        stream.send({
          superseded,
          heartbeatIntervalMs,
          foreignTopics: offersTopics ? table.foreignTopics(registration) : [],
          takesIncrements: !leavesGap,
        });
      },
      // A broker that loses this connection may still be serving. It is removed only when it times out or unregisters.
      onClose(): void {
        state.open = false;
      },
    };
  });
  const scan = every(clock, Math.min(SCAN_EVERY_MS, brokerTimeoutMs / 3), () => {
    for (const node of table.expire(clock.now() - brokerTimeoutMs))
      log.warn(node, "removed a broker whose heartbeat timed out");
  });
  return { table, scan };
}
