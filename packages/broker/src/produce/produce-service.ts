import {
  checkInstance,
  checkName,
  type FindOriginalsReply,
  type FindOriginalsRequest,
  type ProducerConnection,
} from "@ordomq/protocol";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import { Admission } from "./admission.js";
import { Conditions } from "./conditions.js";
import { findOriginals } from "./deduplicate.js";
import { LocalProducerSession, type SessionDependencies } from "./local-producer-session.js";
import { ProducerRegistry } from "./producer-registry.js";
import type { ProducerListener, ProducerOptions, ProducerSession } from "./producer-session.js";

/** The leader's service for producers. */
export class ProduceService {
  readonly #dependencies: SessionDependencies;

  constructor(
    dependencies: Omit<SessionDependencies, "admission" | "conditions" | "registry">,
    logFormat: LogFormatGate,
  ) {
    const { context, leadership } = dependencies.leader;
    const admission = new Admission(leadership, context.clock);
    const conditions = new Conditions(dependencies.leader, logFormat);
    this.#dependencies = {
      ...dependencies,
      admission,
      conditions,
      registry: new ProducerRegistry(context, leadership),
    };
  }

  /** Emitted messages share the producers' admission to the log. */
  get admission(): Admission {
    return this.#dependencies.admission;
  }

  async openProducer(options: ProducerOptions, listener: ProducerListener): Promise<ProducerSession> {
    const { slaves, registry } = this.#dependencies;
    slaves.checkSlave();
    if (options.group !== "") checkName("group", options.group);
    if (options.instance !== "") checkInstance(options.instance);
    const sessionId = await registry.open(options.sessionId);
    return new LocalProducerSession(this.#dependencies, { ...options, sessionId }, listener);
  }

  /** Opens or resumes the session under which another broker group forwards its outbox. */
  async openOutboxSession(sessionId: string, listener: ProducerListener): Promise<ProducerSession> {
    const { slaves, registry } = this.#dependencies;
    slaves.checkSlave();
    await registry.create(sessionId);
    const options = { sessionId, group: "", instance: "", answersChecks: false, forwards: false };
    return new LocalProducerSession(this.#dependencies, options, listener);
  }

  findOriginals(request: Omit<FindOriginalsRequest, "header">): Promise<FindOriginalsReply> {
    return findOriginals(this.#dependencies.leader, request);
  }

  connections(group: string): ProducerConnection[] {
    return this.#dependencies.registry.connections(group);
  }
}
