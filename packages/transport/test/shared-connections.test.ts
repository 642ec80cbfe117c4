import { once } from "node:events";
import { connect, createServer } from "node:net";
import {
  BrokerDefinition,
  ConsumerHello,
  GateDefinition,
  NameServerDefinition,
  OrdoError,
  Topic,
} from "@ordomq/protocol";
import { expect } from "chai";
import { cleanups, failureOf, until } from "../../../test/support/basics.js";
import { GrpcNetwork, GrpcServer } from "../src/index.js";

const { getCluster, getRoute } = NameServerDefinition.methods;
const { consume, produce } = BrokerDefinition.methods;
const blank = (codec) => codec.decode(Buffer.alloc(0));

describe("a connection that calls share", () => {
  const defer = cleanups();

  /** `getCluster` waits in `polls`, and `getRoute` fails with the code that it is given. A proxy counts connections. */
  async function serve(login = null) {
    const fixture = { polls: [], streams: [], links: [] };
    const server = new GrpcServer({ warn() {}, error() {} });
    defer(() => server.close());
    server.unary(GateDefinition.methods.challenge, () => ({ nonce: new Uint8Array(32) }));
    server.unary(GateDefinition.methods.login, () => ({ proof: new Uint8Array() }));
    server.unary(getCluster, () => new Promise((answer) => fixture.polls.push(() => answer({ groups: [] }))));
    server.unary(getRoute, ({ topic }) => {
      throw new OrdoError(topic === "UNAUTHENTICATED" ? topic : "UNAVAILABLE", "from the handler");
    });
    for (const method of [consume, produce])
      server.stream<unknown, unknown>(method, (stream) => {
        const served = { stream, closed: false };
        fixture.streams.push(served);
        return { onMessage: () => stream.send(blank(method.responseType)), onClose: () => void (served.closed = true) };
      });
    const port = await server.listen({ host: "127.0.0.1", port: 0 }, "listenPort");
    const proxy = createServer({ noDelay: true }, (near) => {
      const far = connect({ host: "127.0.0.1", port, noDelay: true });
      near.pipe(far).pipe(near);
      const cut = () => (near.destroy(), far.destroy());
      for (const socket of [near, far]) socket.on("error", cut).on("close", cut);
      fixture.links.push({ near, cut, silence: () => (near.unpipe().resume(), far.unpipe().resume()) });
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    const network = new GrpcNetwork({ tls: null, login });
    defer(() => (network.close(), proxy.close(), fixture.links.forEach(({ cut }) => cut())));
    const address = `127.0.0.1:${Object(proxy.address()).port}`;
    const call = (method, request, timeoutMs = 60_000) => network.call(address, method, request, timeoutMs);
    const poll = async () => {
      const outcome = call(getCluster, {}).catch((error) => error);
      const count = fixture.polls.length;
      return { outcome, answer: await until("the poll has arrived", () => fixture.polls[count]) };
    };
    const open = async (method) => {
      const received = { replies: 0, end: undefined };
      const stream = network.open(address, method, {
        onMessage: () => void (received.replies += 1),
        onClose: (error) => void (received.end = error),
      });
      const ask = () => {
        const before = received.replies;
        stream.send(blank(method.requestType));
        return until("the stream is answered", () => received.replies > before);
      };
      await ask();
      return { stream, received, ask, served: fixture.streams.at(-1) };
    };
    return Object.assign(fixture, { call, poll, open });
  }

  it("outlives a handler's UNAVAILABLE", async () => {
    const { call, poll } = await serve();
    const { outcome, answer } = await poll();
    expect(await failureOf(call(getRoute, { topic: "" }))).to.include({ message: "from the handler" });
    answer();
    expect(await outcome).to.deep.equal({ groups: [] });
  });

  it("outlives a handler that is too slow (long)", async () => {
    const { call, poll, links } = await serve();
    const { outcome, answer } = await poll();
    const late = await Promise.all([1, 3000].map((timeoutMs) => failureOf(call(getCluster, {}, timeoutMs))));
    for (const { message } of late) expect(message).to.contain("no answer in time");
    answer();
    expect(await outcome).to.deep.equal({ groups: [] });
    await failureOf(call(getRoute, { topic: "" }));
    expect(links).to.have.length(1);
  });

  it("is closed by the first deadline that passes in silence, and the next call reconnects (long)", async () => {
    const { call, poll, links } = await serve();
    const { outcome } = await poll();
    links[0].silence();
    await failureOf(call(getRoute, { topic: "" }, 3000));
    expect(await failureOf(call(getRoute, { topic: "" }))).to.include({ message: "from the handler" });
    expect(await outcome).to.include({ code: "UNAVAILABLE" });
    await until("the silent connection is closed", () => links[0].near.destroyed);
  });

  it("lets its calls finish when its login has become invalid, and is closed after the last", async () => {
    const { call, poll, links } = await serve({ accessKey: "shop", secret: "secret", mutual: false });
    const { outcome, answer } = await poll();
    expect(await failureOf(call(getRoute, { topic: "UNAUTHENTICATED" }))).to.include({ code: "UNAVAILABLE" });
    await failureOf(call(getRoute, { topic: "" }));
    expect(links).to.have.length(2);
    answer();
    expect(await outcome).to.deep.equal({ groups: [] });
    await until("the first connection is closed", () => links[0].near.destroyed);
  });

  it("carries all consumers of a client, each with its own end, and is closed after the last", async () => {
    const { open, links } = await serve();
    const consumers = await Promise.all(Array.from({ length: 40 }, () => open(consume)));
    const [refused, leaving] = [await open(consume), await open(consume)];
    expect(links).to.have.length(1);
    refused.served.stream.close(new OrdoError("UNAVAILABLE", "from the handler"));
    leaving.stream.close();
    await until("both have ended", () => refused.received.end && leaving.served.closed);
    await Promise.all(consumers.map(({ ask }) => ask()));
    for (const { stream } of consumers) stream.close();
    await until("the connection is closed", () => links[0].near.destroyed);
  });

  it("serves the other consumers and the producer while one reads nothing, or is not read (long)", async () => {
    const { open, links } = await serve();
    const [paused, unread, other] = [await open(consume), await open(consume), await open(consume)];
    const producer = await open(produce);
    expect(links).to.have.length(2);
    paused.stream.pause();
    unread.served.stream.pause();
    // Each is several times its stream's window, and the connection's.
    const text = "x".repeat(60_000);
    for (let i = 0; i < 500; i++)
      paused.served.stream.send({
        ...blank(consume.responseType),
        topic: { ...blank(Topic), name: text },
      });
    const hello = { ...blank(ConsumerHello), topic: text };
    for (let i = 0; i < 100; i++) unread.stream.send({ ...blank(consume.requestType), hello });
    await until("the paused one's window is full", () => links[0].near.bytesWritten > 8 * 1024 * 1024);
    for (let i = 0; i < 5; i++) await Promise.all([other.ask(), producer.ask()]);
    expect([paused.served.stream.congested, unread.stream.congested]).to.deep.equal([true, true]);
    paused.stream.resume();
    await until("the paused one has all", () => paused.received.replies === 501);
  });

  it("takes no new consumer once it has been silent (long)", async () => {
    const { open, call, links } = await serve();
    await open(consume);
    links[0].silence();
    await failureOf(call(getCluster, {}, 1600));
    await open(consume);
    expect(links).to.have.length(3);
  });
});
