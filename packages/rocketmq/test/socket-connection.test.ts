import { once } from "node:events";
import { connect, createServer } from "node:net";
import tls from "node:tls";
import { systemClock } from "@ordomq/runtime";
import { expect } from "chai";
import { cleanups, failureOf, until } from "../../../test/support/basics.js";
import { connectOverSocket, encodeFrame, RequestBudget } from "../src/index.js";

const MIB = 1024 * 1024;
const frameOf = (code, flag = 0) => Buffer.concat(encodeFrame({ code }, flag, code));

describe("a remoting connection over a socket", () => {
  const defer = cleanups();

  async function serve(handle, budget = new RequestBudget()) {
    const [seen, violations, accepted] = [[], [], []];
    const onRequest = async (request) => {
      seen.push(request.code);
      return handle(request);
    };
    const options = { clock: systemClock, budget, onRequest, onViolation: (problem) => violations.push(problem) };
    const server = createServer((socket) => accepted.push(connectOverSocket(socket, options)));
    await once(server.listen(0, "127.0.0.1"), "listening");
    defer(() => [server, ...accepted].forEach((each) => each.close()));
    const dial = async () => {
      const socket = connect(server.address().port, "127.0.0.1").on("error", () => {});
      defer(() => socket.destroy());
      await once(socket, "connect");
      return socket;
    };
    const client = async () =>
      connectOverSocket(await dial(), { ...options, budget: new RequestBudget(), onRequest: async () => null });
    return { seen, violations, accepted, dial, client };
  }

  it("hands over requests in order, and pairs replies that come in any order", async () => {
    const answers = [];
    const { seen, client } = await serve(({ code }) => new Promise((resolve) => answers.push(() => resolve({ code }))));
    const [connection, codes] = [await client(), Array.from({ length: 1000 }, (_, i) => i)];
    const calls = codes.map((code) => connection.call({ code }, 60_000));
    await until("all have arrived", () => seen.length === codes.length);
    for (const answer of answers.toReversed()) answer();
    expect([seen, (await Promise.all(calls)).map(({ code }) => code)]).to.deep.equal([codes, codes]);
  });

  it("reads every one-way request of a client that closes at once", async () => {
    const { seen, dial, accepted } = await serve(() => ({}));
    (await dial()).end(Buffer.concat(Array.from({ length: 2000 }, (_, i) => frameOf(i, 2))));
    await until("it has ended", () => accepted[0]?.closed);
    expect(seen).to.have.length(2000);
  });

  it("is reset after a malformed frame, and fails its calls", async () => {
    const { dial, violations, client, accepted, seen } = await serve(() => new Promise(() => {}));
    const socket = (await dial()).resume();
    socket.write(Buffer.from([0, 0, 0, 5, 0, 0, 0, 1, 0x7b]));
    expect((await once(socket, "error"))[0].code).to.equal("ECONNRESET");
    expect(violations).to.deep.equal(["a frame is malformed: its header is not JSON"]);
    const failure = failureOf((await client()).call({ code: 1 }, 60_000));
    await until("the call has arrived", () => seen.length === 1);
    accepted[1].close();
    expect(await failure).to.include({ code: "UNAVAILABLE" });
  });

  for (const [when, prepare] of [
    ["while its own end is on its way", (socket) => socket.end()],
    ["while its replies are unread", (socket) => socket.write(Buffer.alloc(20 * MIB))],
    ["just after its port has dropped it", (socket, tcp) => (socket.write(Buffer.alloc(20 * MIB)), tcp.destroy())],
  ]) {
    it(`frees its TCP socket if it is closed under TLS ${when}`, async () => {
      const [cipher, psk] = [{ ciphers: "PSK+HIGH", maxVersion: "TLSv1.2" }, Buffer.alloc(16, 1)];
      const secure = new tls.Server({ ...cipher, pskCallback: () => psk });
      const server = createServer((tcp) => secure.emit("connection", tcp));
      await once(server.listen(0, "127.0.0.1"), "listening");
      defer(() => server.close());
      const login = { pskCallback: () => ({ psk, identity: "a" }), checkServerIdentity() {} };
      const client = tls.connect(server.address().port, "127.0.0.1", { ...cipher, ...login }).on("error", () => {});
      defer(() => client.destroy());
      const [[tcp], [socket]] = await Promise.all([once(server, "connection"), once(secure, "secureConnection")]);
      const options = {
        clock: systemClock,
        budget: new RequestBudget(),
        onRequest: async () => null,
        onViolation() {},
      };
      const connection = connectOverSocket(socket, { ...options, tcp });
      const closed = once(tcp, "close");
      prepare(socket, tcp);
      await new Promise((resolve) => process.nextTick(resolve));
      connection.close();
      expect(await closed).to.deep.equal([false]);
    });
  }

  it("leaves large requests unread while the budget is used up, and still serves small ones", async () => {
    const answers = [];
    const handle = ({ code }) => (code === 0 ? {} : new Promise((resolve) => answers.push(() => resolve({}))));
    const { client, seen } = await serve(handle, new RequestBudget(MIB));
    const [first, second, small] = [await client(), await client(), await client()];
    const calls = [first.call({ code: 1, body: Buffer.alloc(MIB) }, 60_000)];
    await until("the first is read", () => seen.length === 1);
    calls.push(second.call({ code: 2, body: Buffer.alloc(MIB / 4) }, 60_000));
    for (let i = 0; i < 20; i++) await small.call({ code: 0 }, 60_000);
    expect(seen).not.to.include(2);
    answers[0]();
    await until("the second is read", () => seen.includes(2));
    answers[1]();
    await Promise.all(calls);
  });

  it("reads no request while its client reads no reply, and goes on once it does", async () => {
    const { dial, seen, accepted } = await serve(({ code }) => ({ body: Buffer.alloc(code === 1 ? 40 * MIB : 1) }));
    const socket = (await dial()).pause();
    socket.write(frameOf(1));
    await until("it is congested", () => accepted[0]?.congested);
    await new Promise((resolve) => socket.write(frameOf(2), resolve));
    (await dial()).write(frameOf(3));
    await until("another client is served", () => seen.includes(3));
    expect(seen).to.deep.equal([1, 3]);
    socket.resume();
    await until("the request is read", () => seen.includes(2));
  });
});
