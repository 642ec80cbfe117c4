/** This module defines the HTTP routes that a broker serves on its httpPort: metrics and health checks. */
import { type Authorizer, authorizedRoutes, type HttpApp } from "@ordomq/auth";
import { type Monitored, serveMonitoring } from "@ordomq/metrics";

export function brokerHttpInterface(authorizer: Authorizer, monitor: Monitored): HttpApp {
  const routes = authorizedRoutes(authorizer);
  serveMonitoring(routes, monitor);
  return routes.app;
}
