/** This module serves the monitoring routes of a server: /ping, /healthz, /readyz and /metrics. */
import type { HttpContext, Routes } from "@ordomq/auth";
import { CONTENT_TYPE, type MetricFamily, type Metrics } from "./metrics.js";

/**
 * What a server provides to its monitoring routes. The reasons are served without authentication, so they must not
 * contain names.
 */
export interface Monitored {
  readonly metrics: Metrics;
  /** Why the process should be restarted, or null if it is healthy. */
  unhealthyReason(): string | null;
  /** Why a rolling restart must not stop the next server yet, or null if this server is ready. */
  notReadyReason(): string | null;
  /** Collects the server's own metrics. It must not wait for another server. */
  collect(): Promise<MetricFamily[]> | MetricFamily[];
}

export function serveMonitoring(routes: Routes, server: Monitored): void {
  const scrape = async (): Promise<string> =>
    server.metrics.render(await server.collect(), server.notReadyReason() === null);
  let inFlight: Promise<string> | null = null;
  routes.probe(["/ping"], (c) => c.text("OK"));
  routes.probe(["/healthz"], (c) => probeResponse(c, server.unhealthyReason()));
  routes.probe(["/readyz"], (c) => probeResponse(c, server.notReadyReason()));
  routes.view(["/metrics"], async (c) => {
    inFlight ??= scrape().finally(() => (inFlight = null));
    return c.body(await inFlight, 200, { "content-type": CONTENT_TYPE });
  });
}

function probeResponse(c: HttpContext, reason: string | null): Response {
  return c.text(`${reason ?? "OK"}\n`, reason === null ? 200 : 503, { "cache-control": "no-store" });
}
