/**
 * Each test pins one behaviour of @grpc/grpc-js that src/grpc/grpc-js-internals.ts relies on. The tests use grpc-js
 * directly, so a failure after an upgrade names what the new release has changed.
 */
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:http2";
import { createRequire } from "node:module";
import { createServer } from "node:net";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { createSecureContext, createServer as createTlsServer } from "node:tls";
import { gzipSync } from "node:zlib";
import {
  connectivityState,
  credentials,
  Server,
  ServerInterceptingCall,
  status,
  type StatusObject,
} from "@grpc/grpc-js";
import { expect } from "chai";
import { cleanups, scratchDirectory, until } from "../../../test/support/basics.js";
import { authority } from "../../../test/support/secrets.js";
import {
  acceptsFrames,
  asSerialized,
  connectFailureReason,
  createAbortableClient,
  discardRequests,
  failCall,
  Http2Injector,
  isMessageTooLarge,
  observeRequests,
  takeOverFrames,
  unsentReplyBytes,
} from "../src/grpc/grpc-js-internals.js";

const PATH = "/test.Service/Stream";
const identity = (bytes) => bytes;

function frame(payload, compressed = false) {
  const prefix = Buffer.from([Number(compressed), 0, 0, 0, 0]);
  prefix.writeUInt32BE(payload.length, 1);
  return Buffer.concat([prefix, Buffer.from(payload)]);
}

describe("what the transport relies on in grpc-js:", () => {
  const defer = cleanups();

  async function listen(server) {
    server.on("connection", (socket) => defer(() => socket.on("error", () => {}).destroy()));
    await once(server.listen(0, "127.0.0.1"), "listening");
    defer(() => void server.close());
    return `127.0.0.1:${server.address().port}`;
  }

  /**
   * Each entry of `calls` has the HTTP/2 `stream`, grpc-js's own `call` on it, and the `messages` that it has passed
   * on.
   */
  async function serve() {
    const [sessions, calls] = [[], []];
    const interceptor = (_, call) => {
      const entry = { stream: injector.interceptedStream(), call, messages: [], metadata: null, handler: null };
      calls.push(entry);
      const listener = {
        onReceiveMetadata: (metadata, next) => next((entry.metadata = metadata)),
        onReceiveMessage: (message) => void entry.messages.push(String(message)),
      };
      return new ServerInterceptingCall(call, { start: (next) => next(listener) });
    };
    const server = new Server({ "grpc.enable_channelz": 0, interceptors: [interceptor] });
    defer(() => server.forceShutdown());
    const injector = new Http2Injector(server);
    const method = {
      path: PATH,
      requestStream: true,
      responseStream: true,
      requestSerialize: identity,
      requestDeserialize: identity,
      responseSerialize: identity,
      responseDeserialize: identity,
    };
    server.addService({ method }, { method: (handler) => void (calls.at(-1).handler = handler) });
    const address = await listen(
      createServer({ noDelay: true }, (socket) => injector.inject(socket, (session) => sessions.push(session))),
    );
    const open = async (headers = {}) => {
      const session = connect(`http://${address}`).on("error", () => {});
      defer(() => session.destroy());
      const count = calls.length;
      const request = session
        .request({ ":method": "POST", ":path": PATH, "content-type": "application/grpc", ...headers })
        .on("error", () => {});
      return { request, ...(await until("the call has arrived", () => calls[count])) };
    };
    return { address, sessions, calls, open };
  }

  function clientOf(address, options = {}, channelCredentials = credentials.createInsecure()) {
    const abort = new AbortController();
    const all = { "grpc.use_local_subchannel_pool": 1, "grpc.enable_http_proxy": 0, ...options };
    const client = createAbortableClient(address, channelCredentials, all, abort.signal);
    const close = () => (client.close(), abort.abort());
    defer(close);
    const call = () =>
      new Promise<StatusObject>((resolve) =>
        client.makeUnaryRequest(PATH, identity, identity, Buffer.alloc(0), (error) => resolve(error)),
      );
    return { client, call, close };
  }

  function watchSockets() {
    const sockets = [];
    const onSocket = (message) => sockets.push(message.socket);
    subscribe("net.client.socket", onSocket);
    defer(() => unsubscribe("net.client.socket", onSocket));
    return sockets;
  }

  async function closedAddress() {
    const server = createServer();
    const address = await listen(server);
    await once(server.close(), "close");
    return address;
  }

  it("package.json pins the installed release exactly", () => {
    const { dependencies } = JSON.parse(readFileSync(new URL("../../../package.json", import.meta.url), "utf8"));
    const { version } = createRequire(import.meta.url)("@grpc/grpc-js/package.json");
    expect(dependencies["@grpc/grpc-js"]).to.equal(version);
  });

  describe("a server", () => {
    it("keeps an injector's HTTP/2 server in the private field http2Servers", () => {
      const server = new Server();
      defer(() => server.forceShutdown());
      expect(() => new Http2Injector(server)).not.to.throw();
    });

    it("creates the session of an injected connection synchronously", async () => {
      const { open, sessions } = await serve();
      const { stream } = await open();
      expect(sessions).to.have.ordered.members([stream.session]);
    });

    it("runs interceptors within the stream event, and gives the handler their metadata object", async () => {
      const { open } = await serve();
      for (const { request, stream, metadata, handler } of [await open(), await open()]) {
        expect(stream.session.socket.remotePort).to.equal(request.session.socket.localPort);
        expect(handler.metadata).to.equal(metadata);
      }
    });

    it("reads grpc-timeout after our listener has removed one that overflows", async () => {
      const { open } = await serve();
      expect((await open({ "grpc-timeout": "31536000M" })).call.getDeadline()).to.equal(Infinity);
      expect((await open({ "grpc-timeout": "596H" })).call.getDeadline()).to.be.within(Date.now(), 2 ** 53);
    });

    it("reads grpc-encoding after our listener has removed it, and so inflates nothing", async () => {
      const { request, call, messages } = await (await serve()).open({ "grpc-encoding": "gzip" });
      const zipped = gzipSync("text");
      request.write(frame(zipped, true));
      call.startRead();
      expect(await until("the message is passed on", () => messages[0])).to.equal(String(zipped));
    });

    it("lets an observer see each chunk first, pauses after a frame, and resumes when it is asked for more", async () => {
      const { request, stream, call, messages } = await (await serve()).open();
      const events = [];
      observeRequests(stream, {
        onChunk: (chunk) => events.push(`${chunk.length} bytes, paused ${stream.isPaused()}`),
        onResume: () => events.push("resume"),
      });
      for (const [i, text] of ["one", "three"].entries()) {
        request.write(frame(text));
        await until("the frame waits in the stream", () => stream.readableLength > 0);
        call.startRead();
        await until("the message is passed on", () => messages[i]);
        expect(stream.isPaused()).to.equal(true);
      }
      expect(events).to.deep.equal(["resume", "8 bytes, paused false", "resume", "10 bytes, paused false"]);
    });

    it("gets no bytes while an observer keeps the stream paused", async () => {
      const { request, stream, call, messages } = await (await serve()).open();
      let allowed = false;
      observeRequests(stream, { onChunk() {}, onResume: () => allowed || stream.pause() });
      request.write(frame("one"));
      await until("the frame waits in the stream", () => stream.readableLength > 0);
      call.startRead();
      await nextTurn();
      expect([messages, stream.readableLength]).to.deep.equal([[], 8]);
      allowed = true;
      stream.resume();
      await until("the message is passed on", () => messages[0]);
    });

    it("reads requests only through a data listener, which can be removed", async () => {
      const { request, stream, call, messages } = await (await serve()).open();
      call.startRead();
      discardRequests(stream);
      request.end(frame("one"));
      await once(stream, "end");
      await nextTurn();
      expect(messages).to.deep.equal([]);
    });

    it("writes each reply to the stream at once, and calls back only when it has been sent", async () => {
      const { request, stream, call } = await (await serve()).open();
      let sent = 0;
      for (let i = 0; i < 3; i++) call.sendMessage(Buffer.alloc(1_000_000), () => sent++);
      expect(unsentReplyBytes(stream)).to.equal(3_000_015);
      await until("the window is full", () => request.readableLength > 0);
      expect(sent).to.equal(0);
      request.resume();
      await until("all are sent", () => sent === 3);
      expect(unsentReplyBytes(stream)).to.equal(0);
    });
  });

  describe("each side", () => {
    const chunked = (...texts) => asSerialized(texts.map((text) => Buffer.from(text)));

    it("frames a serialized message by its length and its copy method alone", async () => {
      const { address, calls } = await serve();
      const stream = clientOf(address).client.makeBidiStreamRequest(PATH, identity, String);
      stream.on("error", () => {}).write(chunked("re", "quest"));
      const { call, handler, messages } = await until("the call has arrived", () => calls[0]);
      call.startRead();
      expect(await until("the message is passed on", () => messages[0])).to.equal("request");
      handler.write(chunked("re", "ply"));
      expect(await once(stream, "data")).to.deep.equal(["reply"]);
    });

    it("takes frames that are written straight to the stream, between the first reply and the status", async () => {
      const { address, calls } = await serve();
      const client = clientOf(address).client.makeBidiStreamRequest(PATH, identity, String);
      const { call, stream } = await until("the call has arrived", () => calls[0]);
      const accepted = [acceptsFrames(stream)];
      call.sendMessage(Buffer.from("a"), () => {});
      accepted.push(acceptsFrames(stream));
      stream.cork();
      stream.write(frame("b"));
      call.sendMessage(Buffer.from("c"), () => {});
      call.sendStatus({ code: status.OK, details: "" });
      expect([...accepted, acceptsFrames(stream)]).to.deep.equal([false, true, false]);
      expect(await client.toArray()).to.deep.equal(["a", "b", "c"]);
    });
  });

  describe("a client", () => {
    it("has a call's HTTP/2 stream in private fields, unread at the metadata event, and ends with any status", async () => {
      const { address, calls } = await serve();
      const call = clientOf(address).client.makeBidiStreamRequest(PATH, identity, identity);
      const [decoded, chunks] = [[], []];
      call.on("data", (message) => decoded.push(message)).on("error", () => {});
      call.on("metadata", () => takeOverFrames(call).on("data", (chunk) => chunks.push(chunk)));
      (await until("the call has arrived", () => calls[0]?.handler)).write(Buffer.from("one"));
      await until("the reply has arrived", () => chunks.length > 0);
      expect([Buffer.concat(chunks), decoded]).to.deep.equal([frame("one"), []]);
      const ended = new Promise((resolve) => call.on("status", resolve));
      failCall(call, status.INTERNAL, "spoilt");
      expect(await ended).to.include({ code: status.INTERNAL, details: "spoilt" });
    });

    it("passes the resolver's address to net.connect, so that an abort destroys the socket", async () => {
      const address = await listen(createServer({ pauseOnConnect: true }));
      const sockets = watchSockets();
      const { client, close } = clientOf(address);
      client.getChannel().getConnectivityState(true);
      await until("it has connected", () => sockets[0]?.bytesWritten > 0);
      close();
      expect(sockets.map(({ destroyed }) => destroyed)).to.deep.equal([true]);
    });

    it("opens no further socket once it is aborted after a failed attempt", async () => {
      const address = await closedAddress();
      const sockets = watchSockets();
      const { call, close } = clientOf(address, { "grpc.initial_reconnect_backoff_ms": 100 });
      await call();
      close();
      const attempts = [...sockets];
      // Timers fire in order, so this one comes after the backoff of at most 120 ms.
      await sleep(200);
      expect(sockets).to.have.ordered.members(attempts);
    });

    it("asks the same resolver again after the channel has been idle (long)", async () => {
      const { client } = clientOf((await serve()).address, { "grpc.client_idle_timeout_ms": 1000 });
      const stateOf = (wake) => client.getChannel().getConnectivityState(wake);
      await until("it is ready", () => stateOf(true) === connectivityState.READY);
      await until("it is idle", () => stateOf(false) === connectivityState.IDLE);
      await until("it is ready again", () => stateOf(true) === connectivityState.READY);
    });

    it("puts the code of a socket error in the details of a status", async () => {
      expect(connectFailureReason(await clientOf(await closedAddress()).call())).to.equal("ECONNREFUSED");
    });

    it("puts the text of a TLS error in the details of a status", async () => {
      const ca = authority(scratchDirectory(defer), "ca");
      const { cert, key } = ca.issue("node");
      const secure = await listen(createTlsServer({ cert, key, ALPNProtocols: ["h2"] }));
      const plain = await listen(createServer((socket) => socket.once("data", () => socket.end())));
      const reasonOf = async (address, trusted) => {
        const tls = credentials.createFromSecureContext(createSecureContext(trusted));
        return connectFailureReason(await clientOf(address, { "grpc.ssl_target_name_override": "other" }, tls).call());
      };
      expect(await reasonOf(secure, {})).to.contain("not from a trusted authority");
      expect(await reasonOf(secure, { ca: ca.cert })).to.contain("for another host");
      expect(await reasonOf(plain, {})).to.contain("may not serve TLS");
    });

    it('says "larger than" of a reply over its limit', async () => {
      const { address, calls } = await serve();
      const failure = clientOf(address, { "grpc.max_receive_message_length": 8 }).call();
      (await until("the call has arrived", () => calls[0])).handler.write(Buffer.alloc(9));
      expect(isMessageTooLarge(await failure)).to.equal(true);
      expect(isMessageTooLarge({ ...(await failure), details: "Bandwidth exhausted" })).to.equal(false);
    });

    it("gets a stream's last replies within one turn of the status that the handler emits as an error", async () => {
      const { address, calls } = await serve();
      const stream = clientOf(address).client.makeBidiStreamRequest(PATH, identity, String);
      const replies = [];
      stream.on("data", (reply) => replies.push(reply)).on("error", () => {});
      const ended = new Promise((resolve) => stream.on("status", resolve));
      const { handler } = await until("the call has arrived", () => calls[0]);
      for (const text of ["a", "b", "c"]) handler.write(Buffer.from(text));
      handler.emit("error", { code: status.ABORTED, details: "enough" });
      expect(await ended).to.include({ code: status.ABORTED, details: "enough" });
      await nextTurn();
      expect(replies).to.deep.equal(["a", "b", "c"]);
    });
  });
});
