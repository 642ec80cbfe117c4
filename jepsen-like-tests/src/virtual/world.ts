import { OrdoError, toOrdoError } from "@ordomq/protocol";
import type { Method, Network, Router, Stream, StreamListener } from "@ordomq/transport";
import { MemoryBucket } from "./memory-bucket.js";
import { type Host, VirtualNetwork } from "./network.js";
import { Process } from "./process.js";
import { Socket, unreachable } from "./socket.js";

interface Server {
  readonly owner: Process;
  readonly methods: Map<object, (socket: Socket) => void>;
}

const IGNORE = (): void => {};

/** Adds processes and RPC to the virtual network: processes call each other by address, as they would over gRPC. */
export class World extends VirtualNetwork {
  /** The object store of every node whose conf has `archiveBucket`. */
  readonly bucket = new MemoryBucket(this);
  readonly #servers = new Map<string, Server>();

  spawn(name: string): Process {
    return new Process(this, name, (host): Network => ({
      call: (address, method, request, timeoutMs) => this.#call(host, address, method, request, timeoutMs),
      open: (address, method, listener) => this.#open(host, address, method, listener),
      close: IGNORE,
    }));
  }

  listen(address: string, owner: Process): Router {
    const methods: Server["methods"] = new Map();
    this.#servers.set(address, { owner, methods });
    const router: Router = {
      stream: (method, accept): void => void methods.set(method, (socket) => this.#serve(socket, method, accept)),
      unary: (method, handle): void =>
        router.stream(method, (stream) => ({
          onMessage: (request): void => {
            const answer = async (): Promise<void> => stream.send(await handle(request));
            answer().then(
              () => stream.close(),
              (error: unknown) => stream.close(this.#toExpectedError(error)),
            );
          },
          onClose: IGNORE,
        })),
    };
    return router;
  }

  #serve<Request, Reply>(
    socket: Socket,
    method: Method<Request, Reply>,
    accept: (stream: Stream<Reply>) => StreamListener<Request>,
  ): void {
    const stream = socket.stream(method.responseType);
    let listener: StreamListener<Request> | undefined;
    const guarded = (action: () => void): void => {
      try {
        action();
      } catch (cause) {
        const error = this.#toExpectedError(cause);
        stream.close(error);
        listener?.onClose(error);
      }
    };
    guarded(() => (listener = accept(stream)));
    socket.listen(method.requestType, {
      onMessage: (request): void => guarded(() => listener?.onMessage(request)),
      onDrain: (): void => listener?.onDrain?.(),
      onClose: (error): void => listener?.onClose(error),
    });
  }

  #call<Request, Reply>(
    host: Host,
    address: string,
    method: Method<Request, Reply>,
    request: Request,
    timeoutMs: number,
  ): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const timer = host.later(timeoutMs, () => {
        stream.close();
        reject(unreachable(address));
      });
      const onClose = (error: OrdoError | null): void => {
        timer.cancel();
        reject(error);
      };
      const stream = this.#open(host, address, method, { onMessage: resolve, onClose });
      stream.send(request);
    });
  }

  #open<Request, Reply>(
    host: Host,
    address: string,
    method: Method<Request, Reply>,
    listener: StreamListener<Reply>,
  ): Stream<Request> {
    const server = this.#servers.get(address);
    const accept = server?.methods.get(method);
    if (server?.owner.alive !== true || accept === undefined) {
      const refusal = host.later(1, () => listener.onClose(unreachable(address)));
      return { congested: false, send: IGNORE, pause: IGNORE, resume: IGNORE, close: (): void => refusal.cancel() };
    }
    const socket = Socket.connect(this, host, server.owner, accept);
    socket.listen(method.responseType, listener);
    return socket.stream(method.requestType);
  }

  /** A handler may throw only an `OrdoError`. Anything else is a bug, and fails the run. */
  #toExpectedError(error: unknown): OrdoError {
    if (!(error instanceof OrdoError)) this.fail(error);
    return toOrdoError(error);
  }
}
