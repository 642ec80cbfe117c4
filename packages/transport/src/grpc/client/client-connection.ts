/**
 * A client connection is one gRPC channel to one server. It logs in once, and is marked stale instead of reconnecting,
 * since a login holds only for the socket that it was made on.
 */
import { randomBytes } from "node:crypto";
import { isIP } from "node:net";
import { checkServerIdentity, type SecureContext } from "node:tls";
import {
  type ChannelCredentials,
  type Client,
  connectivityState,
  credentials,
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
import { createAbortableClient } from "../grpc-js-internals.js";
import { COMMON_OPTIONS, definitionOf } from "../services.js";
import { fromStatus, isServerStatus } from "../status.js";
import { DirectCall } from "./direct-call.js";

export interface TlsDialOptions {
  readonly context: SecureContext;
  /** The name that the server's certificate must cover. The default is the host of the address. */
  readonly serverName?: string | undefined;
  /**
   * The SHA-256 fingerprint of the node's own certificate. That certificate skips the host name check, so that the node
   * can call itself on loopback.
   */
  readonly ownFingerprint?: string | undefined;
}

/** These options are read again for each connection, so new connections use reloaded certificates and secrets. */
export interface DialOptions {
  readonly tls: TlsDialOptions | null;
  readonly login: LoginCredentials | null;
}

const LOGIN_TIMEOUT_MS = 10_000;
/**
 * No server has this method. Its UNIMPLEMENTED status needs no login and no handler, and shows that the server is up.
 */
const PROBE_PATH = "/ordomq.v1.Gate/Probe";
const PROBE_TIMEOUT_MS = 10_000;

const CHANNEL_OPTIONS = {
  ...COMMON_OPTIONS,
  "grpc-node.flow_control_window": 8 * 1024 * 1024,
  // Callers decide when to reconnect and what is safe to retry.
  "grpc.use_local_subchannel_pool": 1,
  "grpc.enable_retries": 0,
  "grpc.enable_http_proxy": 0,
  // With a retry buffer, grpc-js reports a request as written while it still holds it, and `DirectCall` would pass it.
  "grpc.per_rpc_retry_buffer_size": 0,
} as const;

const rawBytes = (bytes: Buffer): Buffer => bytes;

export class ClientConnection {
  /** Null once calls can proceed. Until then, this promise resolves with the login's error, or with null on success. */
  pendingLogin: Promise<OrdoError | null> | null = null;
  /**
   * A stale connection must take no new calls. grpc-js would reconnect without logging in, or would fail calls during
   * its own backoff.
   */
  stale = false;
  /** When the server last sent anything, or else when the connection was created. */
  lastReceivedAtMs = performance.now();
  readonly #client: Client;
  readonly #address: string;
  readonly #abort = new AbortController();
  readonly #cancels = new Set<() => void>();
  #loggedIn = false;
  #probing = false;

  constructor(address: string, { tls, login }: DialOptions) {
    const host = tls?.serverName ?? parseAddress(address).host;
    const options = {
      ...CHANNEL_OPTIONS,
      // grpc-js always sends a server name, and TLS allows no IP address there.
      ...(tls === null ? {} : { "grpc.ssl_target_name_override": isIP(host) === 0 ? host : "ordomq.invalid" }),
    };
    this.#address = address;
    this.#client = createAbortableClient(address, credentialsOf(host, tls), options, this.#abort.signal);
    this.#abort.signal.addEventListener("abort", processDescriptors.trackOutbound());
    const failed = (error: unknown): OrdoError => {
      this.stale = true;
      return toOrdoError(error);
    };
    if (login !== null) this.pendingLogin = this.#logIn(login).then(() => (this.pendingLogin = null), failed);
  }

  get connected(): boolean {
    return (
      !this.#abort.signal.aborted && this.#client.getChannel().getConnectivityState(false) === connectivityState.READY
    );
  }

  call<Request, Reply>(method: Method<Request, Reply>, request: Request, deadline: number): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.#abort.signal.aborted)
        throw new OrdoError("UNAVAILABLE", `the connection to ${this.#address} has been closed`);
      const cancel = (): void => call.cancel();
      const { path, requestSerialize, responseDeserialize } = definitionOf(method, "unary");
      const call = this.#client.makeUnaryRequest(
        path,
        requestSerialize,
        responseDeserialize,
        request,
        { deadline },
        (failure, reply) => {
          this.#cancels.delete(cancel);
          if (reply === undefined)
            return reject(failure ? this.#noteFailure(failure) : new OrdoError("INTERNAL", "the server sent no reply"));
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
    const { path, requestSerialize, responseDeserialize } = definitionOf(method, "bidi");
    const call = this.#client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize);
    let closedLocally = false;
    const direct = new DirectCall(call, method);
    const stream = new CallStream<Request, Reply>(direct, () => {
      closedLocally = true;
      call.cancel();
      onEnded();
    });
    direct.on("data", () => (this.lastReceivedAtMs = performance.now()));
    stream.listen(listener, (action) => action());
    // Every failure also arrives as a status.
    call.on("error", () => {});
    call.on("status", (result: StatusObject) => {
      if (closedLocally) return;
      const error = result.code === status.OK ? null : this.#noteFailure(result);
      // The status event comes before the last messages have left the readable stream's buffer.
      setImmediate(() => stream.end(error));
    });
    return stream;
  }

  /** Sends a probe. The server's answer updates `lastReceivedAtMs`. */
  probe(): void {
    if (this.#probing || (this.stale && !this.connected)) return;
    this.#probing = true;
    const options = { deadline: Date.now() + PROBE_TIMEOUT_MS };
    const cancel = (): void => call.cancel();
    const call = this.#client.makeUnaryRequest(PROBE_PATH, rawBytes, rawBytes, Buffer.alloc(0), options, (failure) => {
      this.#cancels.delete(cancel);
      this.#probing = false;
      if (failure?.code === status.UNIMPLEMENTED) this.lastReceivedAtMs = performance.now();
    });
    this.#cancels.add(cancel);
  }

  /** Closes the socket at once. Calls in progress fail. */
  close(): void {
    this.stale = true;
    for (const cancel of this.#cancels) cancel();
    this.#client.close();
    this.#abort.abort();
  }

  #noteFailure(failure: StatusObject): OrdoError {
    const error = fromStatus(this.#address, failure);
    if (isServerStatus(failure)) this.lastReceivedAtMs = performance.now();
    // A timeout alone does not tell a slow handler from an unresponsive server. `LivenessCheck` decides that.
    else if (failure.code !== status.DEADLINE_EXCEEDED) this.stale = true;
    if (!this.#loggedIn || error.code !== "UNAUTHENTICATED") return error;
    // A login can become invalid, as when its secret is rotated. The next connection's login shows whether that is
    // permanent.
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
    this.#client.getChannel().watchConnectivityState(connectivityState.READY, Infinity, () => (this.stale = true));
  }
}

function credentialsOf(host: string, tls: TlsDialOptions | null): ChannelCredentials {
  if (tls === null) return credentials.createInsecure();
  return credentials.createFromSecureContext(tls.context, {
    checkServerIdentity: (_sentName, certificate) =>
      certificate.fingerprint256 === tls.ownFingerprint ? undefined : checkServerIdentity(host, certificate),
  });
}
