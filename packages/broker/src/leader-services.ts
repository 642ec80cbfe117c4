import { ConsumeService } from "./consume/consume-service.js";
import type { FeatureGate } from "./leader/feature-gate.js";
import { KeyedMutex } from "./leader/keyed-mutex.js";
import type { Leadership } from "./leader/leadership.js";
import { MemberMonitor } from "./leader/member-monitor.js";
import type { NodeServices } from "./leader/node-services.js";
import type { NodeContext } from "./node-context.js";
import { ProducerSessions } from "./produce/session-registry.js";
import { RetentionManager } from "./retention/retention-manager.js";
import { TransactionCheckTargets } from "./scheduled/check-targets.js";
import { Scheduler } from "./scheduled/scheduler.js";
import { TimerScrubber } from "./scheduled/timer-scrubber.js";
import type { StateEvent } from "./state/observer.js";
import type { MessageReader } from "./storage/message-reader.js";

/** What exists only while this node serves as leader. */
export class LeaderServices {
  readonly context: NodeContext;
  readonly leadership: Leadership;
  readonly reader: MessageReader;
  readonly locks: KeyedMutex;
  readonly producers: ProducerSessions;
  readonly checkTargets = new TransactionCheckTargets();
  readonly consume: ConsumeService;
  readonly node: NodeServices;
  readonly monitor: MemberMonitor;
  readonly features: FeatureGate;
  readonly retention: RetentionManager;
  readonly scheduler: Scheduler;
  readonly timerScrubber: TimerScrubber;

  constructor(context: NodeContext, leadership: Leadership, reader: MessageReader, node: NodeServices) {
    this.node = node;
    this.monitor = new MemberMonitor(context, leadership, node);
    this.features = this.monitor.features;
    this.context = context;
    this.leadership = leadership;
    this.reader = reader;
    this.locks = new KeyedMutex(leadership, context.clock);
    this.producers = new ProducerSessions(context, leadership);
    this.consume = new ConsumeService({ context, leadership, reader, locks: this.locks }, this.features);
    this.scheduler = new Scheduler({ context, leadership, reader, locks: this.locks }, this.checkTargets);
    this.timerScrubber = new TimerScrubber(this);
    this.retention = new RetentionManager(this);
  }

  /** The consumer registry in the shape that the metrics read. */
  get coordinator(): { registry: { of(group: string): { hello: { group: string; topic: string } }[] } } {
    return { registry: { of: (group) => this.consume.registry.of(group).map(({ spec }) => ({ hello: spec })) } };
  }

  onEvent(event: StateEvent): void {
    this.consume.onEvent(event);
    if (event.kind === "stored") {
      this.context.stats.stored.add(event.queue.topic, event.batch.count);
    } else if (event.kind === "held" || event.kind === "postponed") {
      this.scheduler.onTimerSet(event.scheduled);
    } else if (event.kind === "clocksSetBack") {
      this.context.log.warn(
        { byMs: event.byMs },
        "the group's clocks have been set back; earlier messages keep the times that the clocks showed then",
      );
    }
  }
}
