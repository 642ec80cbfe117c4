import { once } from "node:events";
import { connect, constants } from "node:http2";
import { gzipSync } from "node:zlib";
import { Metadata, status } from "@grpc/grpc-js";
import { BrokerDefinition, encode, isTransient, LIMITS, PeerDefinition } from "@ordomq/protocol";
import { expect } from "chai";
import { cleanups, failureOf, until } from "../../../test/support/basics.js";
import { fromStatus } from "../src/grpc/status.js";
import { GrpcNetwork, GrpcServer, pathOf, PLAIN_PORT } from "../src/index.js";

const { awaitTopic, consume, produce, read } = BrokerDefinition.methods;
const { listen } = PeerDefinition.methods;
const RECEIVE_PATH = "/apache.rocketmq.v2.MessagingService/ReceiveMessage";
const KIB = 1024;
const MIB = 1024 * KIB;

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const blank = (codec) => codec.decode(Buffer.alloc(0));

function prefix(bytes, flag = 0) {
  const head = Buffer.from([flag, 0, 0, 0, 0]);
  head.writeUInt32BE(bytes, 1);
  return head;
}

const framed = (payload, flag = 0) => Buffer.concat([prefix(payload.length, flag), payload]);

/** A frame of exactly this size that every decoder takes: one unknown field. */
function filler(bytes) {
  const payload = Buffer.alloc(bytes);
  const length = bytes - 6;
  payload.set([0xfa, 0x7f, length | 0x80, (length >> 7) | 0x80, (length >> 14) | 0x80].map((byte) => byte & 0xff));
  payload[5] = length >> 21;
  return framed(payload);
}

describe("the limits of a gRPC port", () => {
  const defer = cleanups();

  /**
   * `streams` lists the calls of `produce`, `consume` and `listen`. Each pauses after a frame while `pausing` is set.
   */
  async function serve({ guarded = false, pausing = false } = {}) {
    const fixture = { warnings: [], streams: [], polls: [], pausing };
    const server = new GrpcServer(
      { warn: (_, text) => fixture.warnings.push(text), error: () => {} },
      guarded ? PLAIN_PORT : undefined,
    );
    defer(() => server.close());
    for (const method of [produce, consume, listen])
      server.stream<unknown, unknown>(method, (stream) => {
        const call = { stream, frames: 0, drains: 0, closed: false };
        fixture.streams.push(call);
        return {
          onMessage() {
            call.frames++;
            if (fixture.pausing) stream.pause();
          },
          onDrain: () => call.drains++,
          onClose: () => void (call.closed = true),
        };
      });
    server.unary(awaitTopic, (_, connection) => new Promise((answer) => fixture.polls.push({ answer, connection })));
    const records = Buffer.alloc(4 * MIB);
    const delivery = { firstOffset: 0, count: 1, storedAtMs: 0, records, attempt: 0, generation: 0, redriven: false };
    server.unary(read, ({ maxMessages }) => ({ deliveries: times(maxMessages, () => delivery) }));
    const same = (bytes) => bytes;
    const codecs = {
      requestSerialize: same,
      requestDeserialize: same,
      responseSerialize: same,
      responseDeserialize: same,
    };
    server.addService(
      { receive: { path: RECEIVE_PATH, requestStream: false, responseStream: true, ...codecs } },
      { receive: (call) => call.write(records, () => call.end()) },
    );
    const address = `127.0.0.1:${await server.listen({ host: "127.0.0.1", port: 0 }, "listenPort")}`;
    const network = new GrpcNetwork();
    defer(() => network.close());
    const dial = async () => {
      const session = connect(`http://${address}`, { maxSessionMemory: 1000 }).on("error", () => {});
      defer(() => session.destroy());
      await once(session, "remoteSettings");
      return session;
    };
    const frames = () => fixture.streams.reduce((sum, call) => sum + call.frames, 0);
    return Object.assign(fixture, { address, network, dial, frames, delivery });
  }

  /** A call that reads no reply. `outcome` resolves with its status. */
  function open(session, method, bytes?, headers = {}) {
    const call = session.request({
      ":method": "POST",
      ":path": pathOf(method),
      "content-type": "application/grpc",
      ...headers,
    });
    call.on("error", () => {});
    if (bytes !== undefined) call[method.requestStream ? "write" : "end"](bytes);
    const outcome = new Promise((resolve) => {
      const look = (fields) =>
        fields["grpc-status"] &&
        resolve({
          status: Number(fields["grpc-status"]),
          code: fields["ordo-code"],
          text: decodeURI(fields["grpc-message"]),
        });
      call.on("response", look).on("trailers", look);
    });
    return Object.assign(call, { outcome });
  }

  /** Resolves once the server has seen all that was sent before. */
  const roundTrip = (session) => open(session, read, prefix(0)).resume().outcome;

  it("refuses a frame over its method's limit from its first five bytes, and takes one at the limit", async () => {
    const { dial, frames } = await serve();
    const session = await dial();
    for (const [method, limit] of [
      [read, 4 * MIB],
      [consume, 16 * MIB],
      [produce, LIMITS.frameBytes],
    ] as const) {
      expect(await open(session, method, prefix(limit + 1)).outcome).to.deep.equal({
        status: status.RESOURCE_EXHAUSTED,
        code: "LIMIT_EXCEEDED",
        text: `the request has ${limit + 1} bytes, over this call's limit of ${limit}`,
      });
    }
    expect(await open(session, read, filler(4 * MIB)).resume().outcome).to.include({ status: status.OK });
    open(session, produce, filler(LIMITS.frameBytes));
    await until("the largest frame is handled", () => frames() === 1);
  });

  it("a refusal by size reaches the SDK as an error that is not retried", async () => {
    const { address, network } = await serve();
    const request = { ...blank(read.requestType), topic: "x".repeat(5 * MIB) };
    const errors = [
      await failureOf(network.call(address, read, request, 60_000)),
      fromStatus(address, {
        code: status.RESOURCE_EXHAUSTED,
        details: "Received message larger than max (9 vs 8)",
        metadata: new Metadata(),
      }),
    ];
    expect(errors.map((error) => [error.code, isTransient(error)])).to.deep.equal(
      times(2, () => ["LIMIT_EXCEEDED", false]),
    );
  });

  it("refuses a compressed frame, a malformed one, one of too many values, and a second where one is due", async () => {
    const { dial, frames } = await serve();
    const session = await dial();
    const refusal = async (method, bytes, headers?) => (await open(session, method, bytes, headers).outcome).text;
    const zipped = framed(gzipSync(filler(MIB).subarray(5)), 1);
    expect(await refusal(produce, zipped, { "grpc-encoding": "gzip" })).to.contain("compressed");
    expect(await refusal(produce, framed(Buffer.from([0x12, 0x7f, 0x12])))).to.contain("malformed");
    const emptyBatches = framed(Buffer.alloc(MIB, Buffer.from([0x12, 0])));
    expect(await refusal(produce, emptyBatches)).to.contain("at most 1000000");
    const numbers = encode(produce.requestType, { ...blank(produce.requestType), checked: times(1_000_000, () => 1) });
    expect(await refusal(produce, framed(numbers))).to.contain("at most 1000000");
    expect(await refusal(read, Buffer.concat([prefix(0), prefix(0)]))).to.contain("one request");
    expect(frames()).to.equal(0);
  });

  it("paused producers hold one budget of large frames, while small frames and other calls pass", async () => {
    const fixture = await serve({ pausing: true });
    const session = await fixture.dial();
    const frame = filler(4 * MIB);
    times(12, () => open(session, produce, Buffer.concat([frame, frame])));
    await until("the budget is used up", () => fixture.frames() >= 8);
    open(session, produce, filler(64 * KIB));
    await until("a small frame has passed", () => fixture.streams[12]?.frames === 1);
    expect(await open(session, read, frame).resume().outcome).to.include({ status: status.OK });
    expect(fixture.streams.map(({ frames }) => frames).toSorted()).to.deep.equal([
      ...times(4, () => 0),
      ...times(9, () => 1),
    ]);

    const first = fixture.streams.find(({ frames }) => frames === 1);
    first.stream.resume();
    await until("its reservation has passed to another", () => fixture.frames() === 10);
    expect(first.frames, "those who waited come first").to.equal(1);
    fixture.pausing = false;
    for (const { stream } of fixture.streams) stream.resume();
    await until("every frame is handled", () => fixture.frames() === 25);
  });

  it("a producer whose frame waits for the budget gets empty replies meanwhile", async () => {
    const session = await (await serve()).dial();
    const stalled = open(session, produce, prefix(32 * MIB));
    await roundTrip(session);
    const received = [];
    open(session, produce, filler(MIB)).on("data", (bytes) => received.push(bytes));
    await until("two have come", () => received.length >= 2);
    expect(received.slice(0, 2)).to.deep.equal([prefix(0), prefix(0)]);
    expect(stalled.readableLength, "one that has stopped sending is told nothing").to.equal(0);
  });

  it("the empty replies continue while calls with a reservation get replies, and stop when they get none (long)", async () => {
    const fixture = await serve({ pausing: true });
    const session = await fixture.dial();
    open(session, produce, filler(32 * MIB)).resume();
    await until("its frame is handled", () => fixture.frames() === 1);
    const replyTimer = setInterval(() => fixture.streams[0].stream.send(blank(produce.responseType)), 50);
    defer(() => clearInterval(replyTimer));
    let [received, lastReceivedAtMs] = [0, 0];
    open(session, produce, filler(MIB)).on("data", () => ([received, lastReceivedAtMs] = [received + 1, Date.now()]));
    await until("four have come", () => received >= 4);
    clearInterval(replyTimer);
    await until("the SDK would look for another leader", () => Date.now() - lastReceivedAtMs > 600 || received > 8);
    expect(received).to.be.at.most(8);
  });

  it("drops large replies beyond a connection's limit, and has their callers retry as capacity frees up", async () => {
    const { dial, warnings } = await serve();
    const session = await dial();
    await roundTrip(session);
    const request = framed(encode(read.requestType, { ...blank(read.requestType), maxMessages: 1 }));
    const calls = times(100, () => open(session, read, request));
    let told = 0;
    for (const { outcome } of calls.slice(8)) void outcome.then(() => told++);
    expect(await roundTrip(session), "a small reply passes").to.include({ status: status.OK });
    expect(told).to.equal(0);
    expect(await calls[0].resume().outcome).to.include({ status: status.OK });
    expect(await calls[8].outcome).to.include({ code: "UNAVAILABLE" });
    expect(await open(session, read, request).resume().outcome).to.include({ status: status.OK });
    for (const call of calls) call.close();
    await roundTrip(session);
    const again = await Promise.all(times(8, () => open(session, read, request).resume().outcome));
    expect([again.map((each) => Object(each).status), warnings]).to.deep.equal([times(8, () => status.OK), []]);
  });

  it("serves a call with 15 KiB of headers, and none with 17", async () => {
    const session = await (await serve()).dial();
    await roundTrip(session);
    const padded = (bytes) => open(session, read, prefix(0), { padding: "x".repeat(bytes) }).resume();
    expect(await padded(15 * KIB).outcome).to.include({ status: status.OK });
    const call = padded(17 * KIB);
    await new Promise((resolve) => call.once("close", resolve));
    expect(call.rstCode).to.equal(constants.NGHTTP2_ENHANCE_YOUR_CALM);
  });

  it("unauthenticated connections cannot use up the clients' budget", async () => {
    const fixture = await serve({ guarded: true });
    const [unauthenticated, client] = [await fixture.dial(), await fixture.dial()];
    open(client, awaitTopic, prefix(0));
    (await until("the client has called", () => fixture.polls[0])).connection.markAuthenticated("client");
    open(unauthenticated, produce, prefix(LIMITS.frameBytes));
    await roundTrip(unauthenticated);
    const waiting = open(unauthenticated, produce, filler(4 * MIB));
    open(client, produce, filler(4 * MIB));
    await until("a frame is handled", () => fixture.frames() === 1);
    expect([fixture.streams[0].closed, waiting.writableLength > 0]).to.deep.equal([false, true]);
  });

  it("a stalled frame loses its reservation to one that waits (long)", async () => {
    const [contended, quiet] = [await serve(), await serve()];
    open(await quiet.dial(), produce, prefix(32 * MIB));
    const session = await contended.dial();
    const stalled = open(session, produce, prefix(32 * MIB));
    await roundTrip(session);
    open(session, produce, filler(MIB));
    expect(await stalled.outcome).to.include({
      code: "UNAVAILABLE",
      text: "a large request has stalled while others wait",
    });
    await until("the other frame is handled", () => contended.frames() === 1);
    expect(quiet.streams[0].closed, "a slow sender that holds up nobody").to.equal(false);
  });

  it("gives a wide window to 64 busy connections, and to another when one has gone", async () => {
    const { dial } = await serve();
    const busy = async (session) => {
      await open(session, read, filler(256 * KIB)).resume().outcome;
      await roundTrip(session);
      return session.remoteSettings.initialWindowSize === MIB;
    };
    const sessions = await Promise.all(times(66, dial));
    await roundTrip(sessions[65]);
    expect(sessions[65].remoteSettings.initialWindowSize).to.be.below(64 * KIB);
    for (const session of sessions.slice(0, 64)) await until("its window is wide", () => busy(session));
    expect(await busy(sessions[64])).to.equal(false);
    sessions[0].destroy();
    await until("the place is taken", () => busy(sessions[64]));
  });

  it("a connection's calls beyond 16 wait until it is authenticated", async () => {
    const { address, network, polls } = await serve({ guarded: true });
    const calls = times(100, () => network.call(address, awaitTopic, blank(awaitTopic.requestType), 60_000));
    await until("the first have come", () => polls.length >= 16);
    polls[0].answer({});
    await calls[0];
    await until("one more has come", () => polls.length >= 17);
    expect(polls).to.have.length(17);
    polls[0].connection.markAuthenticated("client");
    await until("all have come", () => polls.length === 100);
    for (const { answer } of polls) answer({});
    await Promise.all(calls);
  });

  it("caps the calls of a connection and of the port, and still serves a peer (long)", async () => {
    const { dial, polls, frames } = await serve();
    const fill = async (count) => {
      const session = await dial();
      await roundTrip(session);
      for (const goal = polls.length + count; polls.length < goal;) {
        const next = polls.length + times(1000, () => open(session, awaitTopic, prefix(0))).length;
        await until("those calls are open", () => polls.length === next);
      }
      return session;
    };
    const first = await fill(12_000);
    expect(await roundTrip(first)).to.include({
      code: "LIMIT_EXCEEDED",
      text: "a connection may have at most 12000 calls open",
    });
    await fill(12_000);
    const third = await fill(6000);
    expect(await roundTrip(third)).to.include({
      code: "LIMIT_EXCEEDED",
      text: "this port serves at most 30000 calls at once",
    });
    open(await dial(), listen, prefix(0));
    await until("the peer is received", () => frames() === 1);
    first.destroy();
    await until("there is room again", async () => (await roundTrip(third)).status === status.OK);
  });

  it("a stream is congested by bytes, and drains once its caller reads", async () => {
    const { dial, streams, delivery } = await serve();
    const call = open(await dial(), consume, prefix(0));
    const served = await until("the call has come", () => streams[0]);
    const events = [{ queueId: 0, epoch: 0, what: { $case: "delivered", value: delivery } }];
    served.stream.send({ ...blank(consume.responseType), events });
    expect(served.stream.congested).to.equal(true);
    call.resume();
    await until("it has drained", () => served.drains === 1);
    expect(served.stream.congested).to.equal(false);
  });

  it("closes the connection with the most unread replies, such as a RocketMQ reader's, and never a peer's (long)", async () => {
    const { dial, streams, warnings } = await serve();
    const [peer, nonReader, slow] = [await dial(), await dial(), await dial()];
    open(peer, listen, prefix(0));
    const { stream } = await until("the peer listens", () => streams[0]);
    const entries = [{ index: 1, term: 1, kind: "command", data: Buffer.alloc(32 * MIB) }];
    const value = { previousIndex: 0, previousTerm: 0, commitIndex: 0, entries };
    times(10, () => stream.send({ ...blank(listen.responseType), body: { $case: "append", value } }));
    const request = framed(encode(read.requestType, { ...blank(read.requestType), maxMessages: 1 }));
    const late = times(8, () => open(slow, read, request));
    await Promise.all([slow, nonReader].map(roundTrip));
    times(62, () => open(nonReader, read, prefix(0), { ":path": RECEIVE_PATH }));
    await until("the connection that reads nothing is closed", () => nonReader.destroyed);
    for (const call of late) expect(await call.resume().outcome).to.include({ status: status.OK });
    expect([streams[0].closed, warnings.length]).to.deep.equal([false, 1]);
  });

  it("closes a connection whose unfinished small requests take too much (long)", async () => {
    const { dial } = await serve();
    const session = await dial();
    await roundTrip(session);
    const unfinished = filler(64 * KIB).subarray(0, 60 * KIB);
    times(5000, () => open(session, read).write(unfinished));
    await until("it is cut off", () => session.destroyed);
    expect(await roundTrip(await dial())).to.include({ status: status.OK });
  });
});
