import { BrokerGroupAdmin } from "./admin/broker-group-admin.js";
import { MemberAdmin } from "./admin/member-admin.js";
import { Reports } from "./admin/reports.js";
import { TopicAdmin } from "./admin/topic-admin.js";
import { ConsumeService } from "./consume/consume-service.js";
import { FetchService } from "./consume/fetch-service.js";
import { requireGroup } from "./consume/membership/subscribe.js";
import { EmitService } from "./emit/emit-service.js";
import { BrokerGroups } from "./leader/broker-groups.js";
import { KeyedMutex } from "./leader/keyed-mutex.js";
import type { Leadership } from "./leader/leadership.js";
import { MemberMonitor } from "./leader/member-monitor.js";
import type { NodeServices } from "./leader/node-services.js";
import { WorkScheduler } from "./leader/work-scheduler.js";
import { BacklogSizes } from "./monitoring/backlog-sizes.js";
import type { MonitoredLeader } from "./monitoring/sources.js";
import type { NodeContext } from "./node-context.js";
import { ProduceService } from "./produce/produce-service.js";
import { RetentionManager } from "./retention/retention-manager.js";
import { ScheduledService } from "./scheduled/scheduled-service.js";
import type { StateEvent } from "./state/observer.js";
import type { MessageReader } from "./storage/message-reader.js";

/**
 * Builds the services that run while this node is the leader, and hands each the few parts that it needs. They all end
 * with the leadership. Only `Broker` and the local API hold this object; no service does.
 */
export class LeaderServices {
  readonly leadership: Leadership;
  readonly reader: MessageReader;
  readonly produce: ProduceService;
  readonly emit: EmitService;
  readonly consume: ConsumeService;
  readonly fetches: FetchService;
  readonly scheduled: ScheduledService;
  readonly topics: TopicAdmin;
  readonly reports: Reports;
  readonly retention: RetentionManager;
  readonly members: MemberAdmin;
  readonly brokerGroup: BrokerGroupAdmin;
  readonly #context: NodeContext;
  readonly #node: NodeServices;
  readonly #monitor: MemberMonitor;
  readonly #backlogSizes: BacklogSizes;

  constructor(context: NodeContext, leadership: Leadership, reader: MessageReader, node: NodeServices) {
    const locks = new KeyedMutex(leadership, context.clock);
    const scheduler = new WorkScheduler(context, leadership);
    const leader = {
      context,
      leadership,
      reader,
      locks,
      scheduler,
      brokerGroups: new BrokerGroups(context, leadership),
    };
    this.#backlogSizes = new BacklogSizes(leader);
    const monitor = new MemberMonitor(context, leadership, node, this.#backlogSizes);
    const { logFormat, members, diskGuard, slaves } = monitor;
    this.leadership = leadership;
    this.reader = reader;
    this.fetches = new FetchService(leader);
    this.scheduled = new ScheduledService(leader);
    this.produce = new ProduceService(
      { leader, checkTargets: this.scheduled.checkTargets, diskGuard, slaves },
      logFormat,
    );
    const clusterEpoch = node.store.identity.clusterIdentity?.clusterEpoch ?? 0;
    this.emit = new EmitService({ leader, produce: this.produce, logFormat, diskGuard, clusterEpoch });
    this.consume = new ConsumeService(leader, logFormat, this.emit.committer);
    this.topics = new TopicAdmin(leader, logFormat, {
      onChanged: (topic): void => {
        this.consume.refresh(topic);
        this.emit.onTopicChanged(topic);
        this.fetches.onTopicChanged();
      },
      requireGroup: (group): Promise<void> => requireGroup(leader, group),
    });
    this.reports = new Reports(leader);
    this.retention = new RetentionManager({ leader, node, logFormat, members, onMissed: () => this.consume.refresh() });
    this.members = new MemberAdmin(leader, node.replica, monitor, () => this.retention.quorum.lackingMembers());
    this.brokerGroup = new BrokerGroupAdmin(leadership, logFormat, node);
    this.#context = context;
    this.#node = node;
    this.#monitor = monitor;
    this.retention.start();
  }

  /** What the metrics and the readiness check read. */
  get monitored(): MonitoredLeader {
    return {
      context: this.#context,
      leadership: this.leadership,
      reader: this.reader,
      lacksSlave: this.#monitor.slaves.lacksSlave,
      commitIndex: this.#node.replica.status.commitIndex,
      disk: this.#node.disk.usage,
      backlogSizes: this.#backlogSizes,
      uploader: this.retention.uploader,
      members: this.#monitor.members,
      consumerTopics: (group) => this.consume.topicsOfConsumers(group),
      undecidedTransactions: (maxTimers) => this.scheduled.undecided.scan(maxTimers),
    };
  }

  /** Called in the middle of applying an entry. */
  onEvent(event: StateEvent): void {
    this.consume.onEvent(event);
    this.fetches.onEvent(event);
    this.scheduled.onEvent(event);
    if (event.kind === "stored") {
      this.#context.stats.stored.add(event.queue.topic, event.batch.count);
    } else if (event.kind === "clocksSetBack") {
      this.#context.log.warn(
        { byMs: event.byMs },
        "the broker group's clocks have been set back; earlier messages keep the times that the clocks showed then",
      );
    }
  }
}
