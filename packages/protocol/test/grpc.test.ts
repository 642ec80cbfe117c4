import { once } from "node:events";
import { createServer } from "node:net";
import { expect } from "chai";
import { cleanups, failureOf, until } from "../../../test/support/basics.js";
import { BrokerDefinition, GrpcNetwork, GrpcServer, NameServerDefinition, OrdoError } from "../src/index.js";

const { getRoute, register } = NameServerDefinition.methods;

describe("gRPC", () => {
  const defer = cleanups();
  const dialler = () => {
    const network = new GrpcNetwork();
    defer(() => network.close());
    return network;
  };

  it("carries an error's code and any text, tells of a bug, and knows a server of another kind", async () => {
    const bugs = [];
    const server = new GrpcServer((bug) => bugs.push(bug));
    defer(() => server.close());
    server.unary(getRoute, ({ topic }) => {
      throw topic === "bug" ? new TypeError("oops") : new OrdoError("TOPIC_NOT_FOUND", topic);
    });
    const address = `localhost:${await server.listen({ host: "localhost", port: 0 }, "listenPort")}`;
    const network = dialler();
    const call = (method, request) => failureOf(network.call(address, method, request, 60_000));
    expect(await call(getRoute, { topic: "订单 100%\n" })).to.include({
      code: "TOPIC_NOT_FOUND",
      message: "订单 100%\n",
    });
    expect(await call(getRoute, { topic: "bug" })).to.include({ code: "INTERNAL" });
    expect(bugs).to.have.length(1);
    expect((await call(BrokerDefinition.methods.getStatus, {})).message).to.contain("another kind of server");
  });

  it("leaves no socket open to a server that never answers", async () => {
    const sockets = [];
    // A write to a socket that was only half closed would succeed.
    const server = createServer({ allowHalfOpen: true }, (socket) =>
      sockets.push(socket.resume().on("error", () => {})),
    );
    await once(server.listen(0, "127.0.0.1"), "listening");
    defer(() => (sockets.forEach((socket) => socket.destroy()), server.close()));
    const address = `127.0.0.1:${Reflect.get(Object(server.address()), "port")}`;
    const network = dialler();
    const stream = network.open(address, register, { onMessage() {}, onClose() {} });
    const call = failureOf(network.call(address, getRoute, { topic: "" }, 60_000));
    await until("both have connected", () => sockets.length === 2 && sockets.every(({ bytesRead }) => bytesRead > 0));
    stream.close();
    network.close();
    await call;
    await until("both are closed", () => sockets.every((socket) => socket.destroyed || (socket.write("?"), false)));
  });
});
