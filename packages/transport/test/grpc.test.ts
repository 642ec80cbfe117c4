import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { BrokerDefinition, NameServerDefinition, OrdoError } from "@ordomq/protocol";
import { expect } from "chai";
import { cleanups, failureOf, until } from "../../../test/support/basics.js";
import { GrpcNetwork, GrpcServer } from "../src/index.js";

const { getRoute, register } = NameServerDefinition.methods;

const QUIET = { warn: () => {}, error: () => {} };

describe("gRPC", () => {
  const defer = cleanups();
  const newNetwork = () => {
    const network = new GrpcNetwork();
    defer(() => network.close());
    return network;
  };

  const watchSockets = () => {
    const sockets = [];
    const onSocket = (message) => sockets.push(message.socket);
    subscribe("net.client.socket", onSocket);
    defer(() => unsubscribe("net.client.socket", onSocket));
    return sockets;
  };

  it("carries an error's code and any text, logs a bug, and recognizes a server of another kind", async () => {
    const bugs = [];
    const server = new GrpcServer({ ...QUIET, error: ({ err }) => bugs.push(err) });
    defer(() => server.close());
    server.unary(getRoute, ({ topic }) => {
      throw topic === "bug" ? new TypeError("oops") : new OrdoError("TOPIC_NOT_FOUND", topic);
    });
    const address = `localhost:${await server.listen({ host: "localhost", port: 0 }, "listenPort")}`;
    const network = newNetwork();
    const call = (method, request) => failureOf(network.call(address, method, request, 60_000));
    expect(await call(getRoute, { topic: "订单 100%\n" })).to.include({
      code: "TOPIC_NOT_FOUND",
      message: "订单 100%\n",
    });
    expect(await call(getRoute, { topic: "bug" })).to.include({ code: "INTERNAL" });
    expect(bugs).to.have.length(1);
    expect((await call(BrokerDefinition.methods.getStatus, {})).message).to.contain("another kind of server");
  });

  it("fails a call and a stream to a port that refuses, and does not reconnect", async () => {
    const server = new GrpcServer(QUIET);
    const address = `127.0.0.1:${await server.listen({ host: "127.0.0.1", port: 0 }, "listenPort")}`;
    await server.close();
    const network = newNetwork();
    const sockets = watchSockets();
    const errors = await Promise.all([
      failureOf(network.call(address, getRoute, { topic: "" }, 60_000)),
      new Promise((resolve) => network.open(address, register, { onMessage() {}, onClose: resolve })),
    ]);
    for (const error of errors)
      expect(error).to.include({ code: "UNAVAILABLE", message: `cannot reach ${address} (ECONNREFUSED)` });
    // Timers fire in order, so this one comes after grpc-js's backoff of at most 1.2 s.
    await sleep(1500);
    expect(sockets).to.have.length(2);
  });

  it("leaves no socket open to a server that never answers", async () => {
    const accepted = [];
    const server = createServer({ pauseOnConnect: true }, (socket) => accepted.push(socket));
    await once(server.listen(0, "127.0.0.1"), "listening");
    defer(() => (accepted.forEach((socket) => socket.destroy()), server.close()));
    const sockets = watchSockets();

    const address = `127.0.0.1:${Object(server.address()).port}`;
    const network = newNetwork();
    network.open(address, register, { onMessage() {}, onClose() {} });
    const call = failureOf(network.call(address, getRoute, { topic: "" }, 60_000));
    await until("both have connected", () => sockets.filter(({ bytesWritten }) => bytesWritten > 0).length === 2);
    network.close();
    await call;
    expect(sockets.map(({ destroyed }) => destroyed)).to.deep.equal([true, true]);
  });
});
