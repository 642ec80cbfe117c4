import { ACCOUNT, type Permission, type Security } from "@ordomq/auth";
import { OrdoError } from "@ordomq/protocol";
import { every, systemClock, type Timer } from "@ordomq/runtime";
import type { GrpcServer, Port } from "@ordomq/transport";
import type { Logger } from "pino";
import { Backend } from "./backend.js";
import { type Call, Caller, headerOf } from "./caller.js";
import { ClientRegistry } from "./client-registry.js";
import { ConnectionDrainer } from "./connection-drainer.js";
import type { GatewayContext } from "./context.js";
import type { GatewayConfig, HostNode } from "./host.js";
import { MemberProbe } from "./member-probe.js";
import { OwnCertificate } from "./own-certificate.js";
import { Resolver } from "./resolver.js";
import { MessagingServiceService, type Status } from "./schema.js";
import { type CallHost, messagingService } from "./service.js";
import { authenticate, isNodeUnauthenticated, wrongSignatureStatus } from "./signature.js";
import { isExpected, statusOf } from "./status.js";

const TICK_MS = 500;
const MAX_CALLS = 10_000;

/**
 * Serves RocketMQ 5's gRPC clients on a broker's client port. The gateway authenticates each call and hands it to its
 * handler. It starts no timer and opens no connection until the first client calls.
 */
export class Gateway implements CallHost {
  readonly #config: GatewayConfig;
  readonly #node: HostNode;
  readonly #log: Logger;
  readonly #drainer: ConnectionDrainer;
  readonly #port: Port;
  readonly #security: Security;
  #running: { readonly context: GatewayContext; readonly ticker: Timer } | null = null;
  #calls = 0;
  #warnedOfNewerClient = false;
  #closed = false;

  constructor(server: GrpcServer, security: Security, config: GatewayConfig, node: HostNode, log: Logger) {
    this.#security = security;
    this.#config = config;
    this.#node = node;
    this.#log = log;
    this.#drainer = new ConnectionDrainer(server.port);
    this.#port = server.port;
    server.addService(MessagingServiceService, messagingService(this));
  }

  admit(call: Call, permissions: (caller: Caller) => Permission[]): readonly [GatewayContext, Caller] {
    if (this.#closed) throw new OrdoError("CLOSED", "this node is stopping");
    const connection = this.#port.connectionOf(call.getPeer());
    const { authorizer } = this.#security;
    const principal = authorizer.principal(
      connection,
      authenticate(authorizer, connection, (name) => headerOf(call, name)),
    );
    principal.check([ACCOUNT]);
    const caller = new Caller(call, principal, connection.secure);
    principal.check(permissions(caller));
    const { context } = (this.#running ??= this.#start());
    this.#drainer.track(connection.socket);
    context.clients.of(caller).recordCall(principal);
    if (caller.dialect === "newer node" && !this.#warnedOfNewerClient) {
      this.#warnedOfNewerClient = true;
      const version = caller.header("x-mq-client-version").slice(0, 40);
      this.#log.warn(
        { version },
        "an untested rocketmq-client-nodejs gets one address per group, and cannot fail over",
      );
    }
    return [context, caller];
  }

  async serve<T>(
    call: Call,
    permissions: (caller: Caller) => Permission[],
    work: (context: GatewayContext, caller: Caller) => Promise<T> | T,
  ): Promise<T> {
    if (this.#calls >= MAX_CALLS)
      throw new OrdoError("LIMIT_EXCEEDED", `a node serves at most ${MAX_CALLS} RocketMQ calls at once`);
    this.#calls++;
    try {
      return await work(...this.admit(call, permissions));
    } finally {
      this.#calls--;
    }
  }

  toStatus(error: unknown, call?: Call): Status {
    if (call && headerOf(call, "authorization") !== "" && isNodeUnauthenticated(error, call))
      return wrongSignatureStatus(error);
    if (!isExpected(error)) this.#log.error({ err: error }, "a request failed");
    return statusOf(error);
  }

  /** Closes the connections first, since a client that is refused here would use up its attempts at once. */
  async close(): Promise<void> {
    this.#closed = true;
    if (this.#running === null) return;
    const { context, ticker } = this.#running;
    ticker.cancel();
    context.clients.stopRenewing();
    this.#drainer.drain();
    await context.backend.close();
  }

  #start(): { context: GatewayContext; ticker: Timer } {
    const config = this.#config;
    const log = this.#log;
    const backend = new Backend(config, this.#security.dialOptions, this.#node, (check) =>
      clients.forwardCheck(check).catch((error: unknown) => void this.toStatus(error)),
    );
    const clients: ClientRegistry = new ClientRegistry(backend);
    const ticker = every(systemClock, TICK_MS, () => {
      clients.tick();
      if (!this.#drainer.tick(TICK_MS, this.#node.leaderless)) return;
      log.warn("this node knows of no leader, and sends its RocketMQ clients on to the others");
      clients.stopRenewing();
      this.#drainer.drain();
    });
    const probe = new MemberProbe(this.#node);
    const certificate = new OwnCertificate(this.#security.policyOf("grpc").tls);
    return { context: { config, log, backend, clients, resolver: new Resolver(), probe, certificate }, ticker };
  }
}
