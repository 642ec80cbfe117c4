/** Tests a client's streams against a bare HTTP/2 server, which cuts and spoils frames as each test asks. */
import { once } from "node:events";
import { createServer } from "node:http2";
import { BrokerDefinition, decode, encode, LIMITS } from "@ordomq/protocol";
import { expect } from "chai";
import { cleanups, until } from "../../../test/support/basics.js";
import { FrameReader } from "../src/grpc/client/frame-reader.js";
import { GrpcNetwork } from "../src/index.js";

const { consume } = BrokerDefinition.methods;
const pingOf = (ping) => ({ hello: undefined, acks: [], failures: [], releases: [], ping, leave: false });
const pongOf = (pong) => frame(encode(consume.responseType, { pong, events: [] }));

function frame(payload, { flag = 0, length = payload.length } = {}) {
  const prefix = Buffer.from([flag, 0, 0, 0, 0]);
  prefix.writeUInt32BE(length, 1);
  return Buffer.concat([prefix, payload]);
}

function readAll(reader, chunk) {
  const payloads = [];
  for (let at = 0; at < chunk.length;) {
    at = reader.read(chunk, at);
    const payload = reader.take();
    if (payload !== null) payloads.push(payload);
  }
  return payloads;
}

describe("the frame reader", () => {
  it("gives the same payloads however the bytes are cut", () => {
    const payloads = ["", "a", "", "a longer payload", "x".repeat(300), ""].map((text) => Buffer.from(text));
    const bytes = Buffer.concat(payloads.map((payload) => frame(payload)));
    for (let size = 1; size <= bytes.length; size++) {
      const reader = new FrameReader(300);
      const read = [];
      for (let at = 0; at < bytes.length; at += size) read.push(...readAll(reader, bytes.subarray(at, at + size)));
      expect(read).to.deep.equal(payloads);
    }
  });
});

describe("a client's stream", () => {
  const defer = cleanups();

  /** Resolves once the server's first reply has arrived, and so once grpc-js has handed over the HTTP/2 stream. */
  async function open(onPong = (_pong, _stream) => {}, earlyPings = 1) {
    const server = createServer();
    server.on("session", (session) => defer(() => session.destroy()));
    await once(server.listen(0, "127.0.0.1"), "listening");
    defer(() => void server.close());
    const network = new GrpcNetwork();
    defer(() => network.close());
    const [pings, pongs] = [[], []];
    const closed: { error? } = {};
    const stream = network.open(`127.0.0.1:${Object(server.address()).port}`, consume, {
      onMessage: ({ pong }) => (pongs.push(pong), onPong(pong, stream)),
      onClose: (error) => (closed.error = error),
    });
    for (let ping = 1; ping <= earlyPings; ping++) stream.send(pingOf(ping));
    const [remote] = await once(server, "stream");
    const reader = new FrameReader(LIMITS.frameBytes);
    remote.on("error", () => {});
    remote.on("data", (chunk) =>
      pings.push(...readAll(reader, chunk).map((each) => decode(consume.requestType, each).ping)),
    );
    remote.respond({ ":status": 200, "content-type": "application/grpc" }, { waitForTrailers: true });
    remote.on("wantTrailers", () => remote.sendTrailers({ "grpc-status": "0" }));
    remote.write(pongOf(1));
    await until("the first reply has arrived", () => pongs.length > 0);
    const ended = () => until("the stream has closed", () => "error" in closed).then(() => closed.error);
    return { stream, remote, pings, pongs, ended };
  }

  it("keeps later requests behind those that grpc-js still holds", async () => {
    const { stream, pings } = await open((_pong, opened) => opened.send(pingOf(201)), 200);
    await until("the early requests have arrived", () => pings.length === 201);
    for (let ping = 202; ping <= 210; ping++) stream.send(pingOf(ping));
    await until("all requests have arrived", () => pings.length === 210);
    expect(pings).to.deep.equal(Array.from({ length: 210 }, (_, i) => i + 1));
  });

  it("pauses in the middle of a chunk, and ends only after the rest of it", async () => {
    const { stream, remote, pings, pongs, ended } = await open((pong, opened) => pong === 2 && opened.pause());
    remote.end(Buffer.concat([2, 3, 4].map(pongOf)));
    await until("the stream is paused", () => pongs.length > 1 && pings.length > 0);
    expect(pongs).to.deep.equal([1, 2]);
    stream.resume();
    expect(await ended()).to.equal(null);
    expect(pongs).to.deep.equal([1, 2, 3, 4]);
  });

  for (const [what, bytes, code, cause] of [
    ["is too large", frame(Buffer.alloc(0), { length: LIMITS.frameBytes + 1 }), "LIMIT_EXCEEDED", "too large"],
    ["is compressed", frame(Buffer.alloc(3), { flag: 1 }), "UNAVAILABLE", "a reply is compressed"],
    ["is malformed", frame(Buffer.from([0xff])), "UNAVAILABLE", "a reply is malformed"],
  ] as const) {
    it(`ends at a reply that ${what}, and passes on nothing after it`, async () => {
      const { remote, pongs, ended } = await open();
      remote.write(Buffer.concat([pongOf(2), bytes, pongOf(3)]));
      const error = await ended();
      expect(error.code).to.equal(code);
      expect(error.message).to.contain(cause);
      expect(pongs).to.deep.equal([1, 2]);
    });
  }

  it("ends at a request that cannot be encoded", async () => {
    const { stream, pings, ended } = await open();
    await until("the first request has arrived", () => pings.length > 0);
    stream.send(pingOf(-1));
    expect((await ended()).message).to.contain("a request cannot be encoded");
  });
});
