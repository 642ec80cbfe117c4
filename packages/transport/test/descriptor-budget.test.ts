import { once } from "node:events";
import { connect } from "node:net";
import { authorizedRouter, Security } from "@ordomq/auth";
import { BrokerDefinition, PeerDefinition, ProducerHello } from "@ordomq/protocol";
import { expect } from "chai";
import { cleanups, failureOf, until } from "../../../test/support/basics.js";
import { GrpcNetwork, GrpcServer, PLAIN_PORT } from "../src/index.js";
import { DescriptorBudget } from "../src/port/descriptor-budget.js";

const { consume, getStatus, produce } = BrokerDefinition.methods;
const { listen } = PeerDefinition.methods;
const blank = (codec) => codec.decode(Buffer.alloc(0));
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

/** 88 descriptors for sockets, of which 40 can be pinned. */
const LIMIT = 120;

describe("the budget of file descriptors", () => {
  const defer = cleanups();

  function scene() {
    const budget = new DescriptorBudget(() => LIMIT);
    const closed = [];
    const accept = (name, port = budget) => budget.accept(port, () => closed.push(name));
    const stream = (name, as = "client") => {
      const descriptor = accept(name);
      const end = descriptor.beginCall(true);
      descriptor.markAuthenticated(as);
      return end;
    };
    return { budget, closed, accept, stream };
  }

  it("refuses a limit that is too low for a server's files, and says what it needs", () => {
    const { budget } = scene();
    expect(() => budget.reserve(56)).to.throw(/is 120, and this server needs at least 176; raise it with `ulimit -n`/);
    expect(new DescriptorBudget(() => 176).reserve(56)).to.be.a("function");
    expect(new DescriptorBudget(() => Infinity).pinnable).to.equal(Infinity);
  });

  it("counts nodes and outbound connections against the clients' streams, and has room again when one ends", () => {
    const { budget, stream } = scene();
    const releaseOutbound = budget.trackOutbound();
    stream("peer", "node");
    const ends = times(38, (i) => stream(i));
    expect(() => stream("late")).to.throw(/120 open files/);
    for (const free of [releaseOutbound, ends[0]]) {
      free();
      stream("next");
      expect(() => stream("late")).to.throw(/120 open files/);
    }
  });

  it("closes the newest clients when nodes need their room", () => {
    const { closed, stream } = scene();
    times(40, (i) => stream(i));
    times(27, () => stream("peer", "node"));
    expect(closed).to.deep.equal([39, 38, 37]);
  });

  it("makes room by closing the idle connection that was used longest ago, and spares those that log in or call", () => {
    const { closed, accept } = scene();
    const [busy, usedLast, usedFirst] = ["busy", "used last", "used first"].map((name) => accept(name));
    for (const descriptor of [busy, usedLast, usedFirst]) descriptor.markAuthenticated("client");
    busy.beginCall(false);
    usedLast.beginCall(false)();
    expect(times(87, () => accept("unauthenticated"))).not.to.contain(null);
    expect(accept("one too many")).to.equal(null);
    expect(closed).to.deep.equal(["used first", "used last"]);
  });

  it("gives a port its share while another is flooded", () => {
    const { accept } = scene();
    const [flooded, quiet] = [{}, {}];
    times(88, () => accept("flood", flooded));
    expect(times(88, () => accept("peer", quiet)).filter(Boolean)).to.have.length(44);
    expect(accept("flood", flooded)).to.equal(null);
  });

  it("frees descriptors when they run out despite the budget, but no node's, and lets no client take them back", () => {
    const { budget, closed, stream } = scene();
    times(4, () => stream("peer", "node"));
    times(36, (i) => stream(i));
    budget.noteShortage();
    expect(closed).to.have.length.of.at.least(16).and.not.contain("peer");
    expect(() => stream("late")).to.throw(/open files/);
    stream("peer", "node");
  });

  describe("on a gRPC port that clients have filled", () => {
    async function fill() {
      const log = { info() {}, warn() {}, error() {} };
      const security = await Security.open(
        { aclFile: null, clusterSecretFile: null, tls: null, maxConnections: 1000 },
        [],
        log,
      );
      const server = new GrpcServer(log, { ...PLAIN_PORT, descriptors: new DescriptorBudget(() => 82) });
      const network = new GrpcNetwork();
      defer(() => (network.close(), security.close(), server.close()));
      const router = authorizedRouter(server, security.authorizer);
      router.unary(getStatus, () => blank(getStatus.responseType));
      for (const method of [consume, produce, listen])
        router.stream<unknown, unknown>(method, (stream) => ({
          onMessage: () => stream.send(blank(method.responseType)),
          onClose() {},
        }));
      const port = await server.listen({ host: "127.0.0.1", port: 0 }, "listenPort");
      const open = (method, request = {}) =>
        new Promise((onMessage, onClose) =>
          network
            .open(`127.0.0.1:${port}`, method, { onMessage, onClose })
            .send({ ...blank(method.requestType), ...request }),
        );
      for (const method of [produce, consume]) await open(method);
      return { server, port, open, status: () => network.call(`127.0.0.1:${port}`, getStatus, {}, 60_000) };
    }

    it("tells the next client why, and serves unary calls, more consumers of a client, peers and forwarding nodes", async () => {
      const { open, status } = await fill();
      await open(consume);
      expect(await failureOf(open(produce))).to.include({
        code: "LIMIT_EXCEEDED",
        message:
          "this server has no room for another client's connection within its limit of 82 open files (ulimit -n)",
      });
      await status();
      await open(listen);
      await open(produce, { hello: { ...blank(ProducerHello), forwards: true } });
    });

    it("accepts a peer although silent connections fill the port (long)", async () => {
      const { server, port, open } = await fill();
      const sockets = times(100, () => connect(port, "127.0.0.1").on("error", () => {}));
      defer(() => sockets.forEach((socket) => socket.destroy()));
      await once(sockets.at(-1).resume(), "close");
      expect(server.port.connections).to.equal(50);
      await until("the peer is in", () => open(listen).catch(() => false));
    });
  });
});
