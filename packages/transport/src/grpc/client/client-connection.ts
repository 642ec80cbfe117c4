/**
 * A gRPC channel whose socket really closes.
 *
 * grpc-js closes gracefully, and so waits for the other side. Every dial of a frozen or unreachable server would leave
 * a socket behind, and one that is still connecting would keep the process alive. grpc-js hands the address from a
 * resolver to `net.connect` as it is, so ours adds an abort signal to it. That is not a documented promise of
 * grpc-js, which is why its minor version is pinned.
 */
import { randomBytes } from "node:crypto";
import { isIP } from "node:net";
import { checkServerIdentity, type SecureContext } from "node:tls";
import {
  type ChannelCredentials,
  type ChannelOptions,
  Client,
  connectivityState,
  credentials,
  experimental,
  status,
  type StatusObject,
} from "@grpc/grpc-js";
import {
  GateDefinition,
  type LoginCredentials,
  loginProof,
  NONCE_BYTES,
  OrdoError,
  PROTOCOL_VERSION,
  secretsEqual,
  toOrdoError,
} from "@ordomq/protocol";
import { parseAddress } from "../../address.js";
import type { Method, Stream, StreamListener } from "../../network.js";
import { processDescriptors } from "../../port/process-descriptors.js";
import { CallStream } from "../call-stream.js";
import { COMMON_OPTIONS, deserializer, pathOf, serializer } from "../services.js";
import { fromStatus, isServerStatus } from "../status.js";

export interface TlsDialOptions {
  readonly context: SecureContext;
  /** What the certificates must be made out to. Default: the host that is dialled. */
  readonly serverName?: string | undefined;
  /** The SHA-256 fingerprint of a certificate that fits any host. A node calls itself on loopback. */
  readonly ownFingerprint?: string | undefined;
}

/** Read anew for each connection. */
export interface DialOptions {
  readonly tls: TlsDialOptions | null;
  readonly login: LoginCredentials | null;
}

const LOGIN_TIMEOUT_MS = 10_000;
/** No server has this method. Its refusal needs no login and no handler, and shows that the server is there. */
const PROBE_PATH = "/ordomq.v1.Gate/Probe";
const PROBE_TIMEOUT_MS = 10_000;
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

const identity = (bytes: Buffer): Buffer => bytes;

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

export class ClientConnection {
  readonly client: Client;
  /** Null once calls can go ahead. Until then it resolves with why they never can, or with null. */
  pendingLogin: Promise<OrdoError | null> | null = null;
  /** It is to take no new call. grpc-js would dial again without logging in, or refuse calls through its own backoff. */
  stale = false;
  /** When the server last sent anything, or else when it was dialled. */
  lastReceivedAtMs = performance.now();
  readonly #address: string;
  readonly #abort = new AbortController();
  readonly #cancels = new Set<() => void>();
  #loggedIn = false;
  #probing = false;

  constructor(address: string, { tls, login }: DialOptions) {
    const host = tls?.serverName ?? parseAddress(address).host;
    const options = {
      ...CHANNEL_OPTIONS,
      [SIGNAL_OPTION]: this.#abort.signal,
      // grpc-js always sends a server name, and TLS allows no IP address there.
      ...(tls === null ? {} : { "grpc.ssl_target_name_override": isIP(host) === 0 ? host : "ordomq.invalid" }),
    };
    this.#address = address;
    this.client = new Client(`${SCHEME}:${address}`, credentialsOf(host, tls), options);
    this.#abort.signal.addEventListener("abort", processDescriptors.trackOutbound());
    const failed = (error: unknown): OrdoError => {
      this.stale = true;
      return toOrdoError(error);
    };
    if (login !== null) this.pendingLogin = this.#logIn(login).then(() => (this.pendingLogin = null), failed);
  }

  get connected(): boolean {
    return (
      !this.#abort.signal.aborted && this.client.getChannel().getConnectivityState(false) === connectivityState.READY
    );
  }

  call<Request, Reply>(method: Method<Request, Reply>, request: Request, deadline: number): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.#abort.signal.aborted)
        throw new OrdoError("UNAVAILABLE", `the connection to ${this.#address} has been closed`);
      const cancel = (): void => call.cancel();
      const call = this.client.makeUnaryRequest(
        pathOf(method),
        serializer(method.requestType),
        deserializer(method.responseType),
        request,
        { deadline },
        (failure, reply) => {
          this.#cancels.delete(cancel);
          if (reply === undefined)
            return reject(failure ? this.#noteFailure(failure) : new OrdoError("INTERNAL", "an empty reply"));
          this.lastReceivedAtMs = performance.now();
          resolve(reply);
        },
      );
      this.#cancels.add(cancel);
    });
  }

  /** `onEnded` is called once, however the stream ends. */
  open<Request, Reply>(
    method: Method<Request, Reply>,
    listener: StreamListener<Reply>,
    onEnded: () => void,
  ): Stream<Request> {
    const call = this.client.makeBidiStreamRequest(
      pathOf(method),
      serializer(method.requestType),
      deserializer(method.responseType),
    );
    let closedLocally = false;
    const stream = new CallStream<Request, Reply>(call, () => {
      closedLocally = true;
      call.cancel();
      onEnded();
    });
    call.on("data", () => (this.lastReceivedAtMs = performance.now()));
    stream.listen(listener, (action) => action());
    // Every failure also arrives as a status.
    call.on("error", () => {});
    call.on("status", (result: StatusObject) => {
      if (closedLocally) return;
      const error = result.code === status.OK ? null : this.#noteFailure(result);
      // The last messages are still on their way through the stream's buffer.
      setImmediate(() => stream.end(error));
    });
    return stream;
  }

  /** Asks the server for a sign of life, which moves `lastReceivedAtMs`. */
  probe(): void {
    if (this.#probing || (this.stale && !this.connected)) return;
    this.#probing = true;
    const options = { deadline: Date.now() + PROBE_TIMEOUT_MS };
    const cancel = (): void => call.cancel();
    const call = this.client.makeUnaryRequest(PROBE_PATH, identity, identity, Buffer.alloc(0), options, (failure) => {
      this.#cancels.delete(cancel);
      this.#probing = false;
      if (failure?.code === status.UNIMPLEMENTED) this.lastReceivedAtMs = performance.now();
    });
    this.#cancels.add(cancel);
  }

  /** Calls that are under way fail. */
  close(): void {
    this.stale = true;
    for (const cancel of this.#cancels) cancel();
    this.client.close();
    this.#abort.abort();
  }

  #noteFailure(failure: StatusObject): OrdoError {
    const error = fromStatus(this.#address, failure);
    if (isServerStatus(failure)) this.lastReceivedAtMs = performance.now();
    // A deadline does not tell a slow handler from a silent server.
    else if (failure.code !== status.DEADLINE_EXCEEDED) this.stale = true;
    if (!this.#loggedIn || error.code !== "UNAUTHENTICATED") return error;
    // A login can lapse, as when its secret is replaced. The next connection shows whether that is for good.
    this.stale = true;
    return new OrdoError("UNAVAILABLE", error.message);
  }

  async #logIn({ accessKey, secret, mutual }: LoginCredentials): Promise<void> {
    const { challenge, login } = GateDefinition.methods;
    const deadline = Date.now() + LOGIN_TIMEOUT_MS;
    const { nonce: serverNonce } = await this.call(challenge, { protocolVersion: PROTOCOL_VERSION }, deadline);
    const exchange = { accessKey, serverNonce, callerNonce: randomBytes(NONCE_BYTES) };
    const request = { accessKey, nonce: exchange.callerNonce, proof: loginProof("caller", secret, exchange) };
    const { proof } = await this.call(login, request, deadline);
    if (mutual && !secretsEqual(proof, loginProof("server", secret, exchange)))
      throw new OrdoError("UNAUTHENTICATED", `${this.#address} does not know the cluster secret (clusterSecretFile)`);
    this.#loggedIn = true;
    this.client.getChannel().watchConnectivityState(connectivityState.READY, Infinity, () => (this.stale = true));
  }
}

function credentialsOf(host: string, tls: TlsDialOptions | null): ChannelCredentials {
  if (tls === null) return credentials.createInsecure();
  return credentials.createFromSecureContext(tls.context, {
    checkServerIdentity: (_sentName, certificate) =>
      certificate.fingerprint256 === tls.ownFingerprint ? undefined : checkServerIdentity(host, certificate),
  });
}
