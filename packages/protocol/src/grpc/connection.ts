/**
 * A gRPC channel whose socket really closes.
 *
 * grpc-js closes gracefully, and so waits for the other side. Every dial of a frozen or unreachable server would leave
 * a socket behind, and one that is still connecting would keep the process alive. grpc-js hands the address from a
 * resolver to `net.connect` as it is, so ours adds an abort signal to it. That is not a documented promise of
 * grpc-js, which is why its minor version is pinned.
 */
import { type ChannelOptions, Client, credentials, experimental } from "@grpc/grpc-js";
import { parseAddress } from "../address.js";
import { COMMON_OPTIONS } from "./wire.js";

const SCHEME = "ordomq";
const SIGNAL_OPTION = "ordomq.signal";

const CHANNEL_OPTIONS = {
  ...COMMON_OPTIONS,
  "grpc-node.flow_control_window": 8 * 1024 * 1024,
  // Callers decide when to redial and what is safe to repeat.
  "grpc.use_local_subchannel_pool": 1,
  "grpc.enable_retries": 0,
  "grpc.enable_http_proxy": 0,
} as const;

class AbortableResolver implements experimental.Resolver {
  readonly #answer: () => void;
  #state: "unasked" | "asked" | "answered" = "unasked";

  constructor(target: experimental.GrpcUri, listener: experimental.ResolverListener, options: ChannelOptions) {
    const signal: unknown = options[SIGNAL_OPTION];
    const address = {
      ...parseAddress(target.path),
      // A channel that is closed after a failed dial still dials once more, and `net.connect` goes ahead with a signal
      // that has already aborted. Throwing here fails that dial before it has a socket.
      get signal(): unknown {
        if (signal instanceof AbortSignal) signal.throwIfAborted();
        return signal;
      },
    };
    this.#answer = (): void => void listener(experimental.statusOrFromValue([{ addresses: [address] }]), {}, null, "");
  }

  static getDefaultAuthority(target: experimental.GrpcUri): string {
    return target.path;
  }

  /** Answers once. After a failed dial grpc-js asks again on every answer, which would never end. */
  updateResolution(): void {
    if (this.#state !== "unasked") return;
    this.#state = "asked";
    process.nextTick(() => {
      if (this.#state !== "asked") return;
      this.#state = "answered";
      this.#answer();
    });
  }

  /** Also called when the channel goes idle. Its next call then needs an answer anew. */
  destroy(): void {
    this.#state = "unasked";
  }
}

experimental.registerResolver(SCHEME, AbortableResolver);

export class Connection {
  readonly client: Client;
  readonly #abort = new AbortController();

  constructor(address: string) {
    const options = { ...CHANNEL_OPTIONS, [SIGNAL_OPTION]: this.#abort.signal };
    this.client = new Client(`${SCHEME}:${address}`, credentials.createInsecure(), options);
  }

  /** Calls that are under way fail. */
  close(): void {
    this.client.close();
    this.#abort.abort();
  }
}
