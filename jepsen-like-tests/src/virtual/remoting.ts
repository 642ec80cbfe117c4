/** Carries RocketMQ's remoting protocol over the virtual network, as the frames that a socket would carry. */
import { BinaryWriter } from "@bufbuild/protobuf/wire";
import type { RemotingServer } from "@ordomq/frontends";
import type { Codec } from "@ordomq/protocol";
import { type Channel, Connection, decodeFrame, type RequestHandler } from "@ordomq/rocketmq";
import type { Clock } from "@ordomq/runtime";
import type { Environment, Method, Router, Stream, StreamListener } from "@ordomq/transport";

/** The codec of a packet whose message is one whole frame. */
export const FRAME: Codec<Buffer> = {
  encode: (frame, writer = new BinaryWriter()): BinaryWriter => writer.raw(frame),
  decode: (input): Buffer => {
    if (input instanceof Uint8Array) return Buffer.from(input);
    throw new Error("a frame is never part of another message");
  },
};

/** A connection is a stream of this method, so it meets every fault that a stream does. */
export const REMOTING: Method<Buffer, Buffer> = { name: "remoting", requestType: FRAME, responseType: FRAME };

/** Stands for a load balancer's request for /servingz. */
export const HEALTH: Method<Buffer, Buffer> = { ...REMOTING, name: "health" };

/** The simulator has no access control. */
const ANYONE = { accessKey: null, allows: (): boolean => true, denial: (): null => null, check: (): void => {} };

/** The clients seem to come from one machine, each connection from a port of its own. */
export function serveVirtualRemoting(router: Router, server: RemotingServer, clock: Clock): void {
  let accepted = 0;
  router.stream(REMOTING, (stream) => {
    const channel = channelOf(() => stream, `10.0.0.1:${32_768 + (accepted++ % 32_768)}`);
    const connection = new Connection(clock, channel, (request, from) => server.serve(request, from, () => ANYONE));
    server.add(connection);
    return listenerOf(() => connection);
  });
}

/** If nothing listens at the address, the connection closes a moment later. */
export function dialVirtualRemoting(
  { clock, network }: Environment,
  address: string,
  onRequest: RequestHandler,
): Connection {
  const connection: Connection = new Connection(
    clock,
    channelOf(() => stream, address),
    onRequest,
  );
  const stream: Stream<Buffer> = network.open(
    address,
    REMOTING,
    listenerOf(() => connection),
  );
  return connection;
}

function channelOf(stream: () => Stream<Buffer>, peer: string): Channel {
  return {
    peer,
    // A virtual stream is congested after a few packets, and a socket only after megabytes.
    congested: false,
    write: (frame): void => stream().send(Buffer.concat(frame)),
    close: (): void => stream().close(),
  };
}

function listenerOf(connection: () => Connection): StreamListener<Buffer> {
  return {
    onMessage: (frame): void => void connection().receive(decodeFrame(frame)),
    onClose: (): void => connection().close(),
  };
}
