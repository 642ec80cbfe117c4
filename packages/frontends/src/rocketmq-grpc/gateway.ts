import { ACCOUNT, type Permission, type Security } from "@ordomq/auth";
import { OrdoError } from "@ordomq/protocol";
import { every, type Timer } from "@ordomq/runtime";
import type { GrpcServer } from "@ordomq/transport";
import { type Call, Caller, headerOf } from "./caller.js";
import { ClientRegistry } from "./client-registry.js";
import { ConnectionDrainer } from "./connection-drainer.js";
import type { GatewayContext, GatewayParts } from "./context.js";
import { MemberProbe } from "./member-probe.js";
import { OwnCertificate } from "./own-certificate.js";
import { Resolver } from "./resolver.js";
import { MessagingServiceService, type Status } from "./schema.js";
import { type CallHost, messagingService } from "./service.js";
import { authenticate, isUnauthenticatedNodeJsClient, wrongSignatureStatus } from "./signature.js";
import { isExpected, statusOf } from "./status.js";

const TICK_MS = 500;
const MAX_CALLS = 10_000;

/**
 * Serves RocketMQ 5's gRPC clients on a broker's client port. The gateway authenticates each call and hands it to its
 * handler. It starts no timer until the first client calls.
 */
export class Gateway implements CallHost {
  readonly #context: GatewayContext;
  readonly #drainer: ConnectionDrainer;
  readonly #server: GrpcServer;
  readonly #security: Security;
  #ticker: Timer | null = null;
  #calls = 0;
  #warnedOfNewerClient = false;
  #closed = false;

  constructor(server: GrpcServer, security: Security, parts: GatewayParts) {
    const { clock, cluster } = parts;
    this.#security = security;
    this.#context = {
      ...parts,
      clients: new ClientRegistry(clock, cluster, (error) => void this.toStatus(error)),
      resolver: new Resolver(clock),
      probe: new MemberProbe(clock, cluster),
      certificate: new OwnCertificate(security.policyOf("grpc").tls),
    };
    this.#drainer = new ConnectionDrainer(clock, server.port);
    this.#server = server;
    server.addService(MessagingServiceService, messagingService(clock, this));
  }

  admit(call: Call, permissions: (caller: Caller) => Permission[]): readonly [GatewayContext, Caller] {
    if (this.#closed) throw new OrdoError("CLOSED", "this node is stopping");
    const context = this.#context;
    const { clock, clients, log } = context;
    const connection = this.#server.connectionOf(call);
    const { authorizer } = this.#security;
    const principal = authorizer.principal(
      connection,
      authenticate(authorizer, connection, (name) => headerOf(call, name), clock.wallNow()),
    );
    principal.check([ACCOUNT]);
    const caller = new Caller(clock, call, principal, connection.secure);
    principal.check(permissions(caller));
    this.#ticker ??= every(clock, TICK_MS, () => this.#tick());
    this.#drainer.track(connection.socket);
    clients.of(caller).recordCall(principal);
    if (caller.dialect === "newer node" && !this.#warnedOfNewerClient) {
      this.#warnedOfNewerClient = true;
      const version = caller.header("x-mq-client-version").slice(0, 40);
      log.warn(
        { version },
        "an untested rocketmq-client-nodejs gets one address per broker group, and cannot fail over",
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
    if (call && headerOf(call, "authorization") !== "" && isUnauthenticatedNodeJsClient(error, call))
      return wrongSignatureStatus(error);
    if (!isExpected(error)) this.#context.log.error({ err: error }, "a request failed");
    return statusOf(error);
  }

  /** Closes the clients' connections, since a client that was refused here would use up its attempts at once. */
  close(): void {
    this.#closed = true;
    this.#ticker?.cancel();
    this.#drain();
  }

  #tick(): void {
    const { clients, cluster, log } = this.#context;
    clients.tick();
    if (!this.#drainer.tick(TICK_MS, cluster.leaderless)) return;
    log.warn("this node knows of no leader, and sends its RocketMQ clients on to the others");
    this.#drain();
  }

  #drain(): void {
    this.#context.clients.stopRenewing();
    this.#drainer.drain();
  }
}
