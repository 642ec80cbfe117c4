import { ACCOUNT, type Need, type Security } from "@ordomq/access";
import { every, type GrpcServer, OrdoError, type Port, systemClock, type Timer } from "@ordomq/protocol";
import type { Logger } from "pino";
import { Backend } from "./backend.js";
import { type Call, Caller, headerOf } from "./caller.js";
import { Clients } from "./clients.js";
import type { Context } from "./context.js";
import { Doorman } from "./doorman.js";
import type { GatewayConfig, HostNode } from "./host.js";
import { MemberProbe } from "./member-probe.js";
import { OwnCertificate } from "./own-certificate.js";
import { Resolver } from "./resolver.js";
import { MessagingServiceService, type Status } from "./schema.js";
import { messagingService, type Reception } from "./service.js";
import { isNodeUnauthenticated, signerOf, wrongSignatureStatus } from "./signature.js";
import { isExpected, statusOf } from "./status.js";

const TICK_MS = 500;
const MAX_CALLS = 10_000;

/**
 * Serves RocketMQ 5's gRPC clients on a broker's client port. The gateway authenticates each call and hands it to its
 * handler. It starts no timer and opens no connection until the first client calls.
 */
export class Gateway implements Reception {
  readonly #config: GatewayConfig;
  readonly #node: HostNode;
  readonly #log: Logger;
  readonly #doorman: Doorman;
  readonly #port: Port;
  readonly #security: Security;
  #running: { readonly context: Context; readonly ticker: Timer } | null = null;
  #calls = 0;
  #warnedOfNewerClient = false;
  #closed = false;

  constructor(server: GrpcServer, security: Security, config: GatewayConfig, node: HostNode, log: Logger) {
    this.#security = security;
    this.#config = config;
    this.#node = node;
    this.#log = log;
    this.#doorman = new Doorman(server.port);
    this.#port = server.port;
    server.addService(MessagingServiceService, messagingService(this));
  }

  admit(call: Call, needs: (caller: Caller) => Need[]): readonly [Context, Caller] {
    if (this.#closed) throw new OrdoError("CLOSED", "this node is stopping");
    const visitor = this.#port.visitor(call.getPeer());
    const { gate } = this.#security;
    const pass = gate.pass(
      visitor,
      signerOf(gate, visitor, (name) => headerOf(call, name)),
    );
    pass.check([ACCOUNT]);
    const caller = new Caller(call, pass, visitor.secure);
    pass.check(needs(caller));
    const { context } = (this.#running ??= this.#start());
    this.#doorman.note(visitor.socket);
    context.clients.of(caller).hear(pass);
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
    needs: (caller: Caller) => Need[],
    work: (context: Context, caller: Caller) => Promise<T> | T,
  ): Promise<T> {
    if (this.#calls >= MAX_CALLS)
      throw new OrdoError("LIMIT_EXCEEDED", `a node serves at most ${MAX_CALLS} RocketMQ calls at once`);
    this.#calls++;
    try {
      return await work(...this.admit(call, needs));
    } finally {
      this.#calls--;
    }
  }

  explain(error: unknown, call?: Call): Status {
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
    context.clients.letGo();
    this.#doorman.turnAway();
    await context.backend.close();
  }

  #start(): { context: Context; ticker: Timer } {
    const config = this.#config;
    const log = this.#log;
    const backend = new Backend(config, this.#security.dialling, this.#node, (check) =>
      clients.ask(check).catch((error: unknown) => void this.explain(error)),
    );
    const clients: Clients = new Clients(backend);
    const ticker = every(systemClock, TICK_MS, () => {
      clients.tick();
      if (!this.#doorman.passTime(TICK_MS, this.#node.adrift)) return;
      log.warn("this node knows of no leader, and sends its RocketMQ clients on to the others");
      clients.letGo();
      this.#doorman.turnAway();
    });
    const probe = new MemberProbe(this.#node);
    const certificate = new OwnCertificate(this.#security.policyOf("grpc").tls);
    return { context: { config, log, backend, clients, resolver: new Resolver(), probe, certificate }, ticker };
  }
}
