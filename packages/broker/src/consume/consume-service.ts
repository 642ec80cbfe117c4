/** Routes the requests of consumers, and of their administrators, to the code in this folder. */
import type {
  AwaitTopicReply,
  AwaitTopicRequest,
  CheckFinishedReply,
  CheckFinishedRequest,
  ConsumerConnection,
  DeadLetterInFlightReply,
  DeadLetterInFlightRequest,
  DeadLetterReply,
  DeadLetterRequest,
  DiscardLettersReply,
  GetGroupReply,
  GetGroupRequest,
  ImportLettersRequest,
  ProgressReply,
  ProgressRequest,
  ReceiveReply,
  ReceiveRequest,
  RedriveReply,
  RedriveRequest,
  RemoveGroupReply,
  RemoveGroupRequest,
  TrackReply,
  TrackRequest,
  UpdateGroupReply,
  UpdateGroupRequest,
  UpdateInFlightReply,
  UpdateInFlightRequest,
} from "@ordomq/protocol";
import { deadLetterGroup, isDeadLetterTopic } from "@ordomq/protocol";
import type { EmitCommitter } from "../emit/emit-committer.js";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import type { LeaderContext } from "../leader/leader-context.js";
import type { StateEvent } from "../state/observer.js";
import { discard, moveToDeadLetters, redrive } from "./admin/dead-letters.js";
import { removeGroup, updateGroup } from "./admin/group-admin.js";
import { importDeadLetters } from "./admin/import-letters.js";
import { track } from "./admin/message-track.js";
import { reportProgress } from "./admin/progress-report.js";
import { Resets } from "./admin/resets.js";
import { ClientGroupsService } from "./clients/client-groups-service.js";
import { clientConnections } from "./clients/connections.js";
import { ClientWindow } from "./dispatch/delivery-window.js";
import { checkFinished } from "./dispatch/generation-gate.js";
import { LocalConsumerSession } from "./session/consumer-session.js";
import type { ConsumerSpec } from "./session/consumer-spec.js";
import type { ConsumerSession, ConsumerSessionListener } from "./session/session-api.js";
import type { ConsumerRegistry } from "./membership/consumer-registry.js";
import { FilterGuard } from "./membership/filter-guard.js";
import { GroupCoordinator } from "./membership/group-coordinator.js";
import { getGroup } from "./pop/group-config.js";
import { PopService } from "./pop/pop-service.js";

/**
 * The entry point to everything that a leader does for consumers. It lives as long as one leadership.
 *
 * There are three ways to consume. In `session/`, a push or pull consumer has a session and owns whole queues. In
 * `pop/`, a receiver gets single messages with a visibility timeout. Both get their queues from `membership/`, and
 * their messages from the delivery cursors in `dispatch/`. In `clients/`, the clients divide the queues themselves,
 * and pull from offsets of their own. The operations of administrators are in `admin/`.
 *
 * A method that can answer without a write relies on its caller to pass the leadership's read barrier first.
 */
export class ConsumeService {
  readonly resets: Resets;
  readonly clients: ClientGroupsService;
  readonly #leader: LeaderContext;
  readonly #logFormat: LogFormatGate;
  readonly #emits: EmitCommitter;
  readonly #coordinator: GroupCoordinator;
  readonly #filters: FilterGuard;
  readonly #pop: PopService;
  readonly #windowByConnection = new WeakMap<object, ClientWindow>();

  constructor(leader: LeaderContext, logFormat: LogFormatGate, emits: EmitCommitter) {
    const { context, leadership } = leader;
    this.#leader = leader;
    this.#logFormat = logFormat;
    this.#emits = emits;
    this.#coordinator = new GroupCoordinator(leader);
    this.resets = new Resets(leader, this.#coordinator);
    this.clients = new ClientGroupsService(leader, this.#coordinator, logFormat);
    this.#filters = new FilterGuard(leadership, context.clock);
    this.#pop = new PopService(leader, this.#coordinator, this.#filters, logFormat);
  }

  get registry(): ConsumerRegistry {
    return this.#coordinator.registry;
  }

  /** Returns at once. The listener later gets `onOpened`, or `onClosed` with the reason for a refusal. */
  openConsumer(consumer: ConsumerSpec, listener: ConsumerSessionListener): ConsumerSession {
    const connection = listener.connection ?? listener;
    const window = this.#windowByConnection.get(connection) ?? new ClientWindow();
    this.#windowByConnection.set(connection, window);
    const services = { coordinator: this.#coordinator, filters: this.#filters, emits: this.#emits };
    return new LocalConsumerSession(this.#leader, services, consumer, listener, window);
  }

  awaitTopic(request: Omit<AwaitTopicRequest, "header">): Promise<AwaitTopicReply> {
    return this.#coordinator.subscriber.awaitTopic(request);
  }

  receive(request: Omit<ReceiveRequest, "header">): Promise<ReceiveReply> {
    return this.#pop.receive(request);
  }

  updateInFlight(request: Omit<UpdateInFlightRequest, "header">): Promise<UpdateInFlightReply> {
    return this.#pop.updateInFlight(request);
  }

  deadLetterInFlight(request: Omit<DeadLetterInFlightRequest, "header">): Promise<DeadLetterInFlightReply> {
    return this.#pop.deadLetter(request);
  }

  getGroup(request: Omit<GetGroupRequest, "header">): Promise<GetGroupReply> {
    return getGroup(this.#leader, request);
  }

  updateGroup(request: Omit<UpdateGroupRequest, "header">): Promise<UpdateGroupReply> {
    return updateGroup(this.#leader, this.#coordinator, request);
  }

  removeGroup(request: Omit<RemoveGroupRequest, "header">): Promise<RemoveGroupReply> {
    return removeGroup(this.#leader, this.#coordinator, this.#logFormat, request);
  }

  checkFinished(request: Omit<CheckFinishedRequest, "header">): CheckFinishedReply {
    return checkFinished(this.#leader, request);
  }

  moveToDeadLetters(request: Omit<DeadLetterRequest, "header">): Promise<DeadLetterReply> {
    return moveToDeadLetters(this.#leader, this.#coordinator, request);
  }

  redrive(request: Omit<RedriveRequest, "header">): Promise<RedriveReply> {
    return redrive(this.#leader, this.#coordinator, request);
  }

  importDeadLetters(request: Omit<ImportLettersRequest, "header">): Promise<DeadLetterReply> {
    return importDeadLetters(this.#leader, this.#logFormat, request);
  }

  discardDeadLetters(request: Omit<RedriveRequest, "header">): Promise<DiscardLettersReply> {
    return discard(this.#leader, this.#logFormat, request);
  }

  progress(request: Omit<ProgressRequest, "header">): Promise<ProgressReply> {
    return reportProgress(this.#leader, this.#coordinator, request);
  }

  track(request: Omit<TrackRequest, "header">): Promise<TrackReply> {
    return track(this.#leader, request);
  }

  connections(group: string): ConsumerConnection[] {
    return [...this.#coordinator.connections(group), ...clientConnections(this.#leader.leadership.state, group)];
  }

  /** The topic of each connected consumer of the consumer group. A consumer counts once for each of its topics. */
  topicsOfConsumers(group: string): string[] {
    const members = this.#leader.leadership.state.clientGroups.membersOf(group);
    const specs = this.registry.of(group).map(({ spec }) => spec);
    return [...specs, ...members.flatMap(({ subscriptions }) => subscriptions)].map(({ topic }) => topic);
  }

  /** Call this as a change of the topic is applied, or without a topic after retention has moved offsets. */
  refresh(topic?: string): void {
    if (topic === undefined) this.#coordinator.rebalanceAll();
    else this.#coordinator.refreshTopic(topic);
    if (topic !== undefined) this.clients.onTopicChanged(topic);
    // Redriven messages may have been lost with their letters, which begins a new epoch in their queues.
    if (topic !== undefined && isDeadLetterTopic(topic)) this.#coordinator.refreshGroup(deadLetterGroup(topic));
  }

  onEvent(event: StateEvent): void {
    this.clients.onEvent(event);
    if (event.kind === "stored") this.#coordinator.onStored(event.queue);
    else if (event.kind === "inFlightChanged") this.#coordinator.onInFlightChanged({ ...event, instance: "" }, event);
  }
}
