import { once } from "node:events";
import { connect } from "node:net";
import { Authorizer } from "@ordomq/auth";
import { connectOverSocket, FRAME_LIMITS, RequestBudget, RESPONSE } from "@ordomq/rocketmq";
import { systemClock as clock } from "@ordomq/runtime";
import { Port } from "@ordomq/transport";
import { expect } from "chai";
import { cleanups, until } from "../../../test/support/basics.js";
import { RemotingServer } from "../src/rocketmq-remoting/remoting-server.js";
import { serveRemoting } from "../src/rocketmq-remoting/serve-port.js";

describe("a port that serves the remoting protocol", () => {
  const defer = cleanups();

  it("serves a client's large request while callers that have not logged in leave huge frames unfinished", async () => {
    const log = { warn() {}, error() {} };
    const authorizer = new Authorizer({ accounts: null, clusterSecrets: [], nodeRequirement: "nothing" }, log, true);
    let connections = 0;
    const handlers = { 1: { permissions: () => [], serve: () => ({}) } };
    const server = new RemotingServer(log, [{ handlers, onConnection: () => connections++ }]);
    const port = new Port({ tls: null, maxConnections: 100 }, "h2", log, (socket) => socket.destroy());
    serveRemoting(server, [port], { authorizer, clock, log });
    const number = await port.listen({ host: "127.0.0.1", port: 0 }, "listenPort");
    defer(() => port.close());
    const dial = async () => {
      const socket = connect(number, "127.0.0.1").on("error", () => {});
      defer(() => socket.destroy());
      await once(socket, "connect");
      return socket;
    };
    const head = Buffer.from([0, 0, 0, 0, 0, 0, 0, 2]);
    head.writeUInt32BE(FRAME_LIMITS.bytes - 4);
    for (let i = 0; i < 5; i++) (await dial()).write(head);
    await until("the frames have begun", () => connections === 5);
    const options = { clock, budget: new RequestBudget(), onRequest: async () => null, onViolation() {} };
    const client = connectOverSocket(await dial(), options);
    await client.call({ code: 1 }, 8000);
    const reply = await client.call({ code: 1, body: Buffer.alloc(1024 * 1024) }, 8000);
    expect(reply.code).to.equal(RESPONSE.success);
  });
});
