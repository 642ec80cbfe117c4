import { checkWritableTopic, type EmitTarget, type ForwardReply } from "@ordomq/protocol";
import type { DiskGuard } from "../leader/disk-guard.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { inBackground } from "../leader/leadership.js";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import type { ProduceService } from "../produce/produce-service.js";
import { EmitCommitter } from "./emit-committer.js";
import { EmitTargets } from "./emit-targets.js";
import { MissedDeletions } from "./missed-deletions.js";
import { type ForwarderParts, OutboxForwarder, warnOfDropped } from "./outbox-forwarder.js";
import { OutboxSpace } from "./outbox-space.js";
import { type Round, RoundReceiver } from "./round-receiver.js";

export interface EmitDependencies {
  readonly leader: LeaderContext;
  readonly produce: ProduceService;
  readonly logFormat: LogFormatGate;
  readonly diskGuard: DiskGuard;
  readonly clusterEpoch: number;
}

/**
 * The leader's service for emitted messages. Its committer stores them with their acks, either in their queues or in the
 * outbox. A forwarder for each topic empties the outbox, and the receiver stores what is forwarded to this broker group.
 */
export class EmitService {
  readonly committer: EmitCommitter;
  readonly #parts: ForwarderParts;
  readonly #logFormat: LogFormatGate;
  /** The topics that have a forwarder. */
  readonly #forwarding = new Set<string>();

  constructor({ leader, produce, logFormat, diskGuard, clusterEpoch }: EmitDependencies) {
    const targets = new EmitTargets(leader);
    const space = new OutboxSpace(leader);
    const receiver = new RoundReceiver(leader, produce, logFormat, targets);
    const deletions = new MissedDeletions(leader, targets);
    this.#parts = { leader, targets, deletions, space, receiver, clusterEpoch };
    this.#logFormat = logFormat;
    const onOutboxGrown = (topic: string): void => this.#forward(topic);
    const { admission } = produce;
    this.committer = new EmitCommitter({ leader, logFormat, diskGuard, admission, targets, space, onOutboxGrown });
    for (const { target } of leader.leadership.state.outbox.all()) this.#forward(target);
  }

  /** Rejects with the reason if this broker group's consumers cannot emit to the topic. */
  async check(name: string): Promise<EmitTarget> {
    checkWritableTopic(name);
    await this.#logFormat.require("ackAndEmit");
    const { topic, maxBodyBytes, refusal } = await this.#parts.targets.find(name);
    if (refusal !== null) throw refusal;
    return { topic, maxBodyBytes, refusal: undefined };
  }

  describe(name: string): EmitTarget {
    return this.#parts.targets.describe(name);
  }

  receive(round: Round): Promise<ForwardReply> {
    return this.#parts.receiver.receive(round);
  }

  /** Called as soon as a change or a deletion of the topic is applied. */
  onTopicChanged(topic: string): void {
    const { context, leadership } = this.#parts.leader;
    const messages = leadership.state.outbox.takeDropped(topic);
    if (messages > 0 && leadership.state.topics.get(topic) === undefined) warnOfDropped(context, topic, messages);
  }

  #forward(topic: string): void {
    if (this.#forwarding.has(topic)) return;
    this.#forwarding.add(topic);
    const forwarder = new OutboxForwarder(this.#parts, topic);
    // This may be called while an entry is applied or the leadership is set up, and nothing may be proposed then.
    const running = Promise.resolve().then(() => forwarder.run(() => this.#forwarding.delete(topic)));
    inBackground(running, this.#parts.leader.context.halt);
  }
}
