/** This module defines the HTTP routes that a broker serves on its httpPort: metrics and health checks. */
import { type Authorizer, authorizedRoutes, type HttpApp } from "@ordomq/auth";
import type { BrokerMonitor } from "@ordomq/broker";
import { serveMonitoring } from "@ordomq/metrics";

/** On a 404, HAProxy sends no new connections and leaves the open ones alone, so that their calls can finish. */
const SERVING_STATUS = { serving: 200, stopping: 404, "no leader in reach": 503 } as const;

export function brokerHttpInterface(authorizer: Authorizer, monitor: BrokerMonitor): HttpApp {
  const routes = authorizedRoutes(authorizer);
  serveMonitoring(routes, monitor);
  routes.probe(["/servingz"], (c) => {
    const state = monitor.servingState();
    return c.text(`${state}\n`, SERVING_STATUS[state], { "cache-control": "no-store" });
  });
  return routes.app;
}
