import type { HttpContext, Routes } from "@ordomq/access";
import { CONTENT_TYPE, type Family, type Metrics } from "./metrics.js";

/** Anyone may read the reasons, so they name nothing. */
export interface Monitored {
  readonly metrics: Metrics;
  /** Why the process should be started again, or null. */
  whyUnwell(): string | null;
  /** Why the next server must not be taken down yet, or null. */
  whyUnready(): string | null;
  /** It must not wait for another server. */
  collect(): Promise<Family[]> | Family[];
}

export function serveMonitoring(routes: Routes, server: Monitored): void {
  const scrape = async (): Promise<string> =>
    server.metrics.render(await server.collect(), server.whyUnready() === null);
  let underWay: Promise<string> | null = null;
  routes.probe(["/ping"], (c) => c.text("OK"));
  routes.probe(["/healthz"], (c) => verdict(c, server.whyUnwell()));
  routes.probe(["/readyz"], (c) => verdict(c, server.whyUnready()));
  routes.view(["/metrics"], async (c) => {
    underWay ??= scrape().finally(() => (underWay = null));
    return c.body(await underWay, 200, { "content-type": CONTENT_TYPE });
  });
}

function verdict(c: HttpContext, reason: string | null): Response {
  return c.text(`${reason ?? "OK"}\n`, reason === null ? 200 : 503, { "cache-control": "no-store" });
}
