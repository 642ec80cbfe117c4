import { setImmediate as nextTurn } from "node:timers/promises";
import { authorizedRoutes, Authorizer } from "@ordomq/auth";
import { expect } from "chai";
import { cleanups } from "../../../test/support/basics.js";
import { gauge, Metrics, serveMonitoring } from "../src/index.js";

const QUIET = { warn() {}, error() {} };
const CONNECTION = { socket: { remoteAddress: "127.0.0.1" } };

describe("the monitoring routes", () => {
  const defer = cleanups();

  function serve(overrides = {}, accounts = null) {
    const metrics = new Metrics({}, "1.2.3");
    defer(() => metrics.close());
    const routes = authorizedRoutes(
      new Authorizer({ accounts, clusterSecrets: [], nodeRequirement: "nothing" }, QUIET, true),
    );
    routes.app.onError((_, c) => c.text("failed", 500));
    const healthy = { unhealthyReason: () => null, notReadyReason: () => null, collect: () => [] };
    serveMonitoring(routes, { metrics, ...healthy, ...overrides });
    return async (path) => {
      const response = await routes.app.request(`http://127.0.0.1${path}`, {}, { connection: CONNECTION });
      return { status: response.status, text: await response.text(), ...Object.fromEntries(response.headers) };
    };
  }

  it("answer each probe with 200, or with 503 and its own reason", async () => {
    const starting = serve({ notReadyReason: () => "starting" });
    expect(await starting("/healthz")).to.include({ status: 200, text: "OK\n", "cache-control": "no-store" });
    expect(await starting("/readyz")).to.include({ status: 503, text: "starting\n" });
    expect((await starting("/metrics")).text).to.contain("\nordomq_ready 0\n");
    const stuck = serve({ unhealthyReason: () => "stuck" });
    expect(await stuck("/healthz")).to.include({ status: 503, text: "stuck\n" });
    expect(await stuck("/readyz")).to.include({ status: 200 });
    expect(await stuck("/ping")).to.include({ status: 200, text: "OK" });
  });

  it("need an account for the metrics under access control, and none for the probes", async () => {
    const get = serve({}, new Map());
    const responses = await Promise.all(["/ping", "/healthz", "/readyz", "/metrics"].map(get));
    expect(responses.map(({ status }) => status)).to.deep.equal([200, 200, 200, 401]);
  });

  it("let concurrent scrapes share one collection, and collect again for the next", async () => {
    let collections = 0;
    const get = serve({ collect: () => nextTurn([gauge("collections", "help", [[{}, ++collections]])]) });
    for (const response of await Promise.all([get("/metrics"), get("/metrics")])) {
      expect(response["content-type"]).to.contain("text/plain; version=0.0.4");
      expect(response.text).to.contain("\ncollections 1\n");
    }
    expect((await get("/metrics")).text).to.contain("\ncollections 2\n");
  });

  it("recover after a collection has failed", async () => {
    let collections = 0;
    const get = serve({ collect: () => (++collections === 1 ? Promise.reject(new Error("no")) : []) });
    expect([(await get("/metrics")).status, (await get("/metrics")).status]).to.deep.equal([500, 200]);
  });
});
