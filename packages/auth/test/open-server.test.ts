import { once } from "node:events";
import { request } from "node:http";
import { NameServerDefinition, PeerDefinition } from "@ordomq/protocol";
import { GrpcNetwork, GrpcServer } from "@ordomq/transport";
import { expect } from "chai";
import { cleanups, failureOf, until } from "../../../test/support/basics.js";
import { authorizedRouter, authorizedRoutes, HttpServer, Security } from "../src/index.js";

const OPEN = { aclFile: null, clusterSecretFile: null, tls: null, maxConnections: 2 };
const LOOPBACK = { host: "127.0.0.1", port: 0 };

describe("a server without access control", () => {
  const defer = cleanups();
  const open = async (hosts = ["127.0.0.1"]) => {
    const warnings = [];
    const log = { info() {}, error() {}, warn: (_, message) => warnings.push(message) };
    const security = await Security.open(OPEN, hosts, log);
    defer(() => security.close());
    return { security, log, warnings };
  };

  it("warns if it listens beyond loopback", async () => {
    expect((await open(["127.0.0.1", "::1", "localhost"])).warnings).to.deep.equal([]);
    expect((await open(["127.0.0.1", "0.0.0.0"])).warnings.join()).to.contain("0.0.0.0 without access control");
  });

  it("takes HTTP changes from loopback alone, and shows nothing to a page of another name", async () => {
    const { security, log } = await open();
    const routes = authorizedRoutes(security.authorizer);
    routes.view(["/view"], (c) => c.text("seen"));
    routes.change(["/change"], (c) => c.text("changed"));
    const server = new HttpServer(routes.app, security.policyOf("http"), log);
    defer(() => server.close());
    const port = await server.listen(LOOPBACK, "httpPort");
    const statusOf = async (method, path, headers = {}) => {
      const [response] = await once(
        request({ ...LOOPBACK, port, method, path, headers, agent: false }).end(),
        "response",
      );
      await once(response.resume().socket, "close");
      return response.statusCode;
    };
    expect(await statusOf("POST", "/change")).to.equal(200);
    expect(await statusOf("POST", "/change", { origin: `http://127.0.0.1:${port}` })).to.equal(200);
    expect(await statusOf("GET", "/change")).to.equal(405);
    expect(await statusOf("GET", "/view", { host: "localhost" })).to.equal(200);
    expect(await statusOf("GET", "/view", { host: "rebound.example" })).to.equal(403);
    for (const headers of [
      { host: "rebound.example" },
      { "x-forwarded-for": "192.0.2.1" },
      { origin: "http://127.0.0.1:1" },
    ])
      expect(await statusOf("POST", "/change", headers)).to.equal(403);

    const connection = { socket: { remoteAddress: "192.0.2.1" } };
    const fromRemote = async (method, path) =>
      (await routes.app.request(`http://127.0.0.1${path}`, { method }, { connection })).status;
    expect([await fromRemote("GET", "/view"), await fromRemote("POST", "/change")]).to.deep.equal([200, 403]);
  });

  it("refuses a client beyond maxConnections, but no node, and has room again when one leaves", async () => {
    const { security, log } = await open();
    const server = new GrpcServer(log, security.policyOf("grpc"));
    defer(() => server.close());
    const [{ getCluster }, { introduce }] = [NameServerDefinition.methods, PeerDefinition.methods];
    const router = authorizedRouter(server, security.authorizer);
    for (const method of [getCluster, introduce])
      router.unary(method, () => method.responseType.decode(new Uint8Array()));
    const address = `127.0.0.1:${await server.listen(LOOPBACK, "listenPort")}`;
    const networks = Array.from({ length: 4 }, () => new GrpcNetwork());
    defer(() => networks.map((network) => network.close()));
    const call = (i, method) => networks[i].call(address, method, method.requestType.decode(new Uint8Array()), 30_000);
    for (const i of [0, 1]) await call(i, getCluster);
    expect(await failureOf(call(2, getCluster))).to.include({
      code: "LIMIT_EXCEEDED",
      message: "this port serves at most 2 connections (maxConnections)",
    });
    await call(3, introduce);
    networks[0].close();
    await until("there is room", () => call(2, getCluster).catch(() => false));
  });
});
