/** Routes the calls of client-assigned consumer groups to the code in this folder. */
import type * as protocol from "@ordomq/protocol";
import { checkName, invalid, isDeadLetterTopic, LIMITS, messageOf, OrdoError } from "@ordomq/protocol";
import { every, type Timer } from "@ordomq/runtime";
import type { LeaderContext } from "../../leader/leader-context.js";
import { inBackground, type LeadershipListener } from "../../leader/leadership.js";
import type { LogFormatGate } from "../../leader/log-format-gate.js";
import type { ClientGroup } from "../../state/client-groups.js";
import {
  CLIENTS_FORMAT,
  type ClientView,
  QUEUE_CHANGED,
  type QueueName,
  RETRY_QUEUE,
  viewOf,
} from "../../state/client-view.js";
import type { StateEvent } from "../../state/observer.js";
import { MAX_WAITING } from "../../state/queue-consume-state.js";
import { errorOf } from "../../state/result.js";
import type { GroupCoordinator } from "../membership/group-coordinator.js";
import { requireGroup } from "../membership/subscribe.js";
import { Assignments, beginsAtZero } from "./assignments.js";
import { Commits } from "./commits.js";
import { Fences } from "./fences.js";
import { GroupWatch } from "./group-watch.js";
import { Locks } from "./locks.js";
import { Members } from "./members.js";
import { isBroadcasting } from "./pull-plan.js";
import { Pulls } from "./pulls.js";
import { RetryCapacity } from "./retry-capacity.js";
import { MAX_FAILURES, sendBack } from "./send-back.js";
import { checkId, validCaller, validMember } from "./validate.js";

const MAX_TICK_MS = 5000;
const MAX_LOCKED_QUEUES = 16_384;
/** The work of looking for what has run out, in the scheduler's units. */
const WORK = { group: 10, member: 1, queue: 0.1 } as const;

type Body<Request> = Omit<Request, "header">;

/** Every call must have passed the read barrier and `admit`. It lives as long as one leadership. */
export class ClientGroupsService implements LeadershipListener {
  readonly watch: GroupWatch;
  readonly #leader: LeaderContext;
  readonly #logFormat: LogFormatGate;
  readonly #assignments: Assignments;
  readonly #members: Members;
  readonly #locks: Locks;
  readonly #fences: Fences;
  readonly #commits: Commits;
  readonly #pulls: Pulls;
  readonly #retryCapacity: RetryCapacity;
  readonly #ticker: Timer;
  #ticking = false;

  constructor(leader: LeaderContext, coordinator: GroupCoordinator, logFormat: LogFormatGate) {
    const { clock, config } = leader.context;
    this.#leader = leader;
    this.#logFormat = logFormat;
    this.watch = new GroupWatch(leader);
    this.#assignments = new Assignments(leader, coordinator);
    this.#members = new Members(leader);
    this.#locks = new Locks(leader);
    this.#fences = new Fences(leader);
    this.#commits = new Commits(leader, this.#fences);
    this.#pulls = new Pulls(leader, this.#commits, this.#fences);
    this.#retryCapacity = new RetryCapacity(leader);
    const tickMs = Math.min(MAX_TICK_MS, config.clientTimeoutMs / 12, config.lockLeaseMs / 12);
    this.#ticker = every(clock, tickMs, () => this.#tick());
    leader.leadership.addListener(this);
  }

  admit(): Promise<void> {
    return this.#logFormat.requireFormat(CLIENTS_FORMAT, "a client-assigned consumer group");
  }

  async heartbeat(request: Body<protocol.ClientHeartbeatRequest>): Promise<protocol.ClientHeartbeatReply> {
    const { group, connectionId } = request;
    const member = validMember(request.member);
    checkId("connection id", connectionId);
    await requireGroup(this.#leader, group);
    if (member.broadcasting && this.#leader.leadership.state.groups.get(group)?.settings.broadcast === false)
      throw new OrdoError("GROUP_CONFLICT", `group ${group} is set to take no broadcasting consumers`);
    await this.#members.heartbeat(group, member, connectionId);
    const topics = member.broadcasting ? [] : member.subscriptions;
    const results = await Promise.allSettled(topics.map(({ topic }) => this.#assignments.ensure({ group, topic })));
    this.#leader.leadership.assertActive();
    return { problems: results.flatMap((result) => (result.status === "rejected" ? messageOf(result.reason) : [])) };
  }

  async leave(request: Body<protocol.LeaveRequest>): Promise<protocol.LeaveReply> {
    await this.#members.leave(request);
    return {};
  }

  members({ group }: Body<protocol.MembersRequest>): protocol.MembersReply {
    const { clientGroups } = this.#leader.leadership.state;
    const members = clientGroups.membersOf(group).toSorted((a, b) => (a.clientId < b.clientId ? -1 : 1));
    return { members, filters: [...(clientGroups.get(group)?.filters.values() ?? [])] };
  }

  /** It answers even while other consumers have the topic, since some clients skip their backlog after an error. */
  async getOffset(name: Body<protocol.GetOffsetRequest>): Promise<protocol.GetOffsetReply> {
    const { leadership, reader } = this.#leader;
    const { topic, queueId } = name;
    if (topic !== RETRY_QUEUE && !this.#assignments.isOwnedByOthers(name))
      await this.#assignments.ensureForMembers(name);
    const view = viewOf(leadership.state, name);
    if (view !== undefined) await this.#commits.flush(view);
    if (topic === RETRY_QUEUE) {
      const { offset = 0, end = 0 } = viewOf(leadership.state, name) ?? {};
      return { offset, start: offset, end };
    }
    const hosted = leadership.state.topics.get(topic);
    if (hosted === undefined && isDeadLetterTopic(topic)) return { offset: 0, start: 0, end: 0 };
    const id = reader.queue(topic, queueId);
    const queue = leadership.state.subscriptions.queues({ ...name, instance: "" })[queueId];
    const placed = queue?.client?.unplaced === true ? undefined : queue?.clientOffset;
    const offset = queue === undefined && hosted !== undefined && beginsAtZero(hosted, queueId) ? 0 : placed;
    return { offset, start: reader.startOf(id), end: reader.endOf(id) };
  }

  async commitOffset(request: Body<protocol.CommitOffsetRequest>): Promise<protocol.CommitOffsetReply> {
    const caller = validCaller(request.client);
    if (request.topic === RETRY_QUEUE && viewOf(this.#leader.leadership.state, request) === undefined)
      return { ignored: true };
    return this.#withView(request, async (view) => {
      const ignored = !this.#commits.add(view, caller, request.offset);
      await this.#commits.flush(view);
      return { ignored };
    });
  }

  async pull(request: Body<protocol.PullRequest>): Promise<protocol.PullReply> {
    const pull = { ...request, client: validCaller(request.client) };
    if (pull.maxMessages < 1) throw invalid("a pull asks for at least one message");
    if (pull.group !== "") await requireGroup(this.#leader, pull.group);
    return this.#pulls.pull(pull, async () => {
      if (pull.topic === RETRY_QUEUE || isBroadcasting(this.#leader.leadership.state, pull)) return;
      await this.#assignments.ensureForMembers(pull);
      this.#assignments.checkNotOwned(pull);
    });
  }

  /** A queue that cannot be locked is left out of the reply, so that the client keeps its other locks. */
  async lockQueues(request: Body<protocol.LockRequest>): Promise<protocol.LockReply> {
    const { group, clientId, queues } = request;
    const { state } = this.#leader.leadership;
    checkId("client id", clientId);
    if (request.connectionId !== undefined) checkId("connection id", request.connectionId);
    if (queues.length > MAX_LOCKED_QUEUES)
      throw new OrdoError("LIMIT_EXCEEDED", `a call locks at most ${MAX_LOCKED_QUEUES} queues`);
    const unknown = queues.filter((queue) => viewOf(state, { group, ...queue }) === undefined);
    const topics = [...new Set(unknown.map(({ topic }) => topic))].filter((topic) => state.topics.get(topic));
    await Promise.allSettled(topics.map((topic) => this.#assignments.ensure({ group, topic })));
    this.#leader.leadership.assertActive();
    return { locked: await this.#locks.lock(request) };
  }

  async unlockQueues(request: Body<protocol.LockRequest>): Promise<protocol.LockReply> {
    checkId("client id", request.clientId);
    await this.#locks.unlock(request);
    return { locked: [] };
  }

  async sendBack(request: Body<protocol.SendBackRequest>): Promise<protocol.SendBackReply> {
    validCaller(request.client);
    await this.#withView(request, (view) => sendBack(this.#leader, this.#fences, this.#retryCapacity, view, request));
    return {};
  }

  async importProgress(request: Body<protocol.ImportProgressRequest>): Promise<protocol.ImportProgressReply> {
    const { leadership } = this.#leader;
    const { group, topic, offsets, retries, replacesRetries } = request;
    checkName("topic", topic);
    if (retries.length > MAX_WAITING || offsets.length > LIMITS.queuesPerShard) {
      const limits = `${LIMITS.queuesPerShard} offsets and ${MAX_WAITING} retries`;
      throw new OrdoError("LIMIT_EXCEEDED", `a call imports at most ${limits}`);
    }
    if (retries.some(({ failures, dueAtMs }) => failures < 1 || failures > MAX_FAILURES || dueAtMs > LIMITS.timeMs))
      throw invalid("a pending retry has failed at least once, and is due at a possible time");
    this.#requireTopic(topic);
    await this.#assignments.ensure(request, "from_first", true);
    if (request.sessionId !== undefined && !leadership.state.producers.has(request.sessionId))
      throw new OrdoError("SESSION_EXPIRED", "the producer's session has expired");
    await leadership.commit({ $case: "setProgress", value: { group, topic, offsets, retries, replacesRetries } });
    return {};
  }

  /** Called in the middle of applying an entry. */
  onEvent(event: StateEvent): void {
    this.#pulls.onEvent(event);
    if (event.kind === "clientsReset") this.watch.record(event.reset);
    else if (event.kind === "clientGroupChanged" && event.part === "members") this.watch.record(event.group);
  }

  onTopicChanged(topic: string): void {
    this.#pulls.onTopicChanged(topic);
  }

  onLeadershipEnd(): void {
    this.#ticker.cancel();
  }

  /** Subscribes the consumer group if need be. `use` gets a view that is still current. */
  async #withView<T>(name: QueueName, use: (view: ClientView) => Promise<T>): Promise<T> {
    const { leadership, reader } = this.#leader;
    const { group, topic, queueId } = name;
    if (topic !== RETRY_QUEUE && viewOf(leadership.state, name) === undefined) {
      reader.queue(topic, queueId);
      await this.#assignments.ensure(name);
    }
    const view = viewOf(leadership.state, name);
    if (view !== undefined) return use(view);
    if (topic !== RETRY_QUEUE) throw errorOf(QUEUE_CHANGED);
    throw new OrdoError("MESSAGE_NOT_FOUND", `consumer group ${group} has no retry queue ${queueId}`);
  }

  #requireTopic(topic: string): void {
    const { topics } = this.#leader.leadership.state;
    if (topics.get(topic) === undefined && !isDeadLetterTopic(topic)) throw errorOf(topics.notFound(topic));
  }

  /** A tick is skipped while the last one is under way, so an overloaded leader gives its clients longer. */
  #tick(): void {
    const { leadership, scheduler, context } = this.#leader;
    const { clientGroups, subscriptions } = leadership.state;
    this.#pulls.gates.closeIdle();
    if (this.#ticking || clientGroups.count === 0) return;
    this.#ticking = true;
    const visit = (group: ClientGroup): number => {
      inBackground(this.#members.expire(group), context.halt);
      inBackground(this.#locks.expire(group.name), context.halt);
      const queues = subscriptions.ofGroup(group.name).reduce((sum, each) => sum + each.queues.length, 0);
      return WORK.group + WORK.member * group.members.size + WORK.queue * queues;
    };
    scheduler.forEach("background", this, clientGroups.all(), visit, () => (this.#ticking = false));
  }
}
