/**
 * The SDK, brokers and name servers use the network through these interfaces. gRPC and the simulator implement them.
 */
import type { Codec, OrdoError } from "@ordomq/protocol";
import type { Clock, Randomness } from "@ordomq/runtime";

export interface Method<Request, Reply> {
  readonly name: string;
  readonly requestType: Codec<Request>;
  readonly responseType: Codec<Reply>;
}

/**
 * One end of a bidirectional stream. Messages arrive in order, and the last ones may be lost when the stream closes.
 */
export interface Stream<Outgoing> {
  /** True while the other end is not keeping up. Further messages are then buffered in memory. */
  readonly congested: boolean;
  /** On a gRPC server, this is the same object for all the streams of one connection. */
  readonly connection?: object | undefined;
  /** The message's `bytes` fields may go to the socket uncopied, so they must never change afterwards. */
  send(message: Outgoing): void;
  /**
   * On a gRPC server's stream to a client, calls `done` once every message sent so far has been written to the socket, which may be at once.
   * It may never call `done` if the stream ends first.
   */
  whenSent?(done: () => void): void;
  pause(): void;
  resume(): void;
  /** Closes the stream without notifying its own listener. On a server, `error` is sent to the caller. */
  close(error?: OrdoError): void;
  /** Whether the caller may currently send to the topic. Only a server with authorization provides this method. */
  mayPublish?(topic: string): boolean;
}

export interface StreamListener<Incoming> {
  /** On a server, throwing an `OrdoError` closes the stream with it. */
  onMessage(message: Incoming): void;
  /** Called when the stream stops being congested. */
  onDrain?(): void;
  /**
   * Called when the stream ends, unless its own `close` ended it. `error` is null if the other end finished cleanly.
   */
  onClose(error: OrdoError | null): void;
}

/**
 * The client side of the network. `call` and `open` never throw or call a listener synchronously. A failure to reach
 * the server is reported as `UNAVAILABLE`.
 */
export interface Network {
  call<Request, Reply>(
    address: string,
    method: Method<Request, Reply>,
    request: Request,
    timeoutMs: number,
  ): Promise<Reply>;
  /** Consumer streams to one address share a connection. Any other stream gets a new connection of its own. */
  open<Request, Reply>(
    address: string,
    method: Method<Request, Reply>,
    listener: StreamListener<Reply>,
  ): Stream<Request>;
  close(): void;
}

/** The server side of the network, on which a server registers its handlers. */
export interface Router {
  unary<Request, Reply>(method: Method<Request, Reply>, handle: (request: Request) => Promise<Reply> | Reply): void;
  stream<Request, Reply>(
    method: Method<Request, Reply>,
    accept: (stream: Stream<Reply>) => StreamListener<Request>,
  ): void;
}

/** Everything that a component uses of the outside world, apart from disks. */
export interface Environment {
  readonly clock: Clock;
  readonly random: Randomness;
  readonly network: Network;
}
