/**
 * The network of a forwarding node. A call to the node's own address goes straight to its local broker API, and any
 * other call goes out. So the code that finds and calls leaders needs no special case, and a node never dials itself.
 */
import { BrokerDefinition, OrdoError } from "@ordomq/protocol";
import { type Clock, withTimeout, yieldToLoop } from "@ordomq/runtime";
import type { Environment, Method, Network, Stream, StreamListener } from "@ordomq/transport";
import type { LocalBrokerApi } from "../broker-api.js";
import { forEachOperation } from "../operation-methods.js";

type Handler<Request, Reply> = (request: Request, deadlineAtMs: number) => Promise<Reply>;

export class LocalFirstNetwork implements Network {
  readonly #clock: Clock;
  readonly #network: Network;
  readonly #ownAddress: string;
  /** The local handler of each RPC method. */
  readonly #handlers = new Map<object, Handler<never, unknown>>();

  constructor({ clock, network }: Environment, ownAddress: string, api: LocalBrokerApi) {
    this.#clock = clock;
    this.#network = network;
    this.#ownAddress = ownAddress;
    this.#handlers.set(BrokerDefinition.methods.getStatus, () => Promise.resolve(api.getStatus()));
    forEachOperation(api, (method, operation) => this.#handlers.set(method, operation));
  }

  async call<Request, Reply>(
    address: string,
    method: Method<Request, Reply>,
    request: Request,
    timeoutMs: number,
  ): Promise<Reply> {
    if (address !== this.#ownAddress) return this.#network.call(address, method, request, timeoutMs);
    // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- Each handler is stored under its own method.
    const handler = this.#handlers.get(method) as Handler<Request, Reply> | undefined;
    if (handler === undefined) throw new Error(`the local broker API has no operation for ${method.name}`);
    // Without this, a caller that repeats a call that resolves at once would starve the event loop.
    await yieldToLoop(this.#clock);
    const reply = await withTimeout(this.#clock, timeoutMs, handler(request, this.#clock.now() + timeoutMs));
    if (reply === undefined) throw new OrdoError("UNAVAILABLE", `this node, ${address}, gave no answer in time`);
    return reply;
  }

  /** A producer session with this node is opened on the local broker API, and needs no stream. */
  open<Request, Reply>(
    address: string,
    method: Method<Request, Reply>,
    listener: StreamListener<Reply>,
  ): Stream<Request> {
    if (address === this.#ownAddress) throw new Error(`a node opens no ${method.name} stream to itself`);
    return this.#network.open(address, method, listener);
  }

  /** The network that this one wraps is closed by its owner. */
  close(): void {}
}
