/**
 * The operations of a broker group, independent of any wire protocol. A front end translates its protocol into these
 * calls.
 *
 * The local form (local-broker-api.ts) serves a call on this node, and fails with NOT_LEADER unless this node leads.
 * The forwarding form (forwarding/) runs on any node: it uses the local form on the leader, and otherwise calls the
 * leader.
 */
import type * as protocol from "@ordomq/protocol";
import type { ConsumerSpec } from "../consume/session/consumer-spec.js";
import type { ConsumerSession, ConsumerSessionListener } from "../consume/session/session-api.js";
import type { ProducerListener, ProducerOptions, ProducerSession } from "../produce/producer-session.js";

/**
 * Every operation is safe to repeat, and sees every change that was acknowledged before it began. The forwarding form
 * repeats it, through elections, until `deadlineAtMs` on the monotonic clock. The local form makes one attempt.
 */
export type Operation<Request, Reply> = (request: Omit<Request, "header">, deadlineAtMs: number) => Promise<Reply>;

export interface ProduceApi {
  /** Opens or resumes a session, through which a producer appends batches once each and in order. */
  readonly openProducer: (options: ProducerOptions, listener: ProducerListener) => Promise<ProducerSession>;
  /** Commits or rolls back a producer's transaction, or cancels a delayed message. The first decision is final. */
  readonly decide: Operation<protocol.DecideRequest, protocol.DecideReply>;
  /** Finds the stored messages that have the given dedup keys. */
  readonly findOriginals: Operation<protocol.FindOriginalsRequest, protocol.FindOriginalsReply>;
}

export interface ConsumeApi {
  /** Says whether a consumer of this broker group may emit to a topic, and under which limits. */
  readonly checkEmit: Operation<protocol.EmitTargetRequest, protocol.EmitTarget>;
  /** Subscribes a consumer group to a topic that may not exist yet, from its first message. */
  readonly awaitTopic: Operation<protocol.AwaitTopicRequest, protocol.AwaitTopicReply>;
  /** Returns the settings that a consumer group's POP receivers must follow. */
  readonly getGroup: Operation<protocol.GetGroupRequest, protocol.GetGroupReply>;
  /** POP: takes messages, and hides each from its consumer group until its invisible time ends. */
  readonly receive: Operation<protocol.ReceiveRequest, protocol.ReceiveReply>;
  /** POP: acknowledges received messages, changes their invisible time, or makes them visible again. */
  readonly updateInFlight: Operation<protocol.UpdateInFlightRequest, protocol.UpdateInFlightReply>;
  /** POP: moves a received message to the dead letters. */
  readonly deadLetterInFlight: Operation<protocol.DeadLetterInFlightRequest, protocol.DeadLetterInFlightReply>;
}

/** For consumer groups whose clients divide the queues among themselves. clients.proto has the details. */
export interface ClientAssignedApi {
  /** Adds a member, or renews it for 120 s, and subscribes its consumer group to its topics. */
  readonly heartbeat: Operation<protocol.ClientHeartbeatRequest, protocol.ClientHeartbeatReply>;
  /** Removes a member. Its locks stay until it releases them or they run out. */
  readonly leave: Operation<protocol.LeaveRequest, protocol.LeaveReply>;
  /** Lists all members of a consumer group, whichever nodes they are connected to. */
  readonly getMembers: Operation<protocol.MembersRequest, protocol.MembersReply>;
  /** Waits for changes of members and for resets, in any consumer group. */
  readonly watchGroups: Operation<protocol.WatchGroupsRequest, protocol.WatchGroupsReply>;
  /** Says where a consumer group goes on in a queue. */
  readonly getOffset: Operation<protocol.GetOffsetRequest, protocol.GetOffsetReply>;
  /** Moves that place, unless the commit is stale. */
  readonly commitOffset: Operation<protocol.CommitOffsetRequest, protocol.CommitOffsetReply>;
  /** Reads one queue from an offset, and waits if it has nothing new. */
  readonly pull: Operation<protocol.PullRequest, protocol.PullReply>;
  /** Takes or renews the locks of an orderly consumer. */
  readonly lockQueues: Operation<protocol.LockRequest, protocol.LockReply>;
  /** Releases those of the locks that the client holds. */
  readonly unlockQueues: Operation<protocol.LockRequest, protocol.LockReply>;
  /** Records that a message has failed, so that it is retried or becomes a dead letter. */
  readonly sendBack: Operation<protocol.SendBackRequest, protocol.SendBackReply>;
  /** Sets the offsets and pending retries that a consumer group had in another cluster. */
  readonly importProgress: Operation<protocol.ImportProgressRequest, protocol.ImportProgressReply>;
}

/** `read` and `find` with `fromReplica` are served by any node, from what that node has applied. */
export interface QueryApi {
  readonly getTopic: Operation<protocol.GetTopicRequest, protocol.GetTopicReply>;
  /** Fetches consecutive messages of one queue, with no consumer group. */
  readonly read: Operation<protocol.ReadRequest, protocol.ReadReply>;
  /** Looks messages up by id or by key. */
  readonly find: Operation<protocol.FindRequest, protocol.FindReply>;
  /** Reads the messages that this broker group has of one order key. */
  readonly readKey: Operation<protocol.ReadKeyRequest, protocol.ReadKeyReply>;
  /** Reads many queues of a topic at once, and waits if they have nothing new. */
  readonly fetch: Operation<protocol.FetchRequest, protocol.FetchReply>;
  /** Says what each consumer group has done with a message. */
  readonly track: Operation<protocol.TrackRequest, protocol.TrackReply>;
}

export interface AdminApi {
  readonly createTopic: Operation<protocol.CreateTopicRequest, protocol.Topic>;
  /** Changes a topic in all the broker groups that host it. */
  readonly updateTopic: Operation<protocol.UpdateTopicRequest, protocol.UpdateTopicReply>;
  readonly removeTopic: Operation<protocol.RemoveTopicRequest, protocol.EmptyReply>;
  readonly listTopics: Operation<protocol.BrokerGroupRequest, protocol.TopicList>;
  readonly getTopicStatus: Operation<protocol.GetTopicRequest, protocol.TopicStatus>;
  /** Lists the consumer groups that have settings or a subscription. */
  readonly listGroups: Operation<protocol.BrokerGroupRequest, protocol.GroupList>;
  /** Reports the traffic of the broker group, a topic or a consumer group. */
  readonly getStats: Operation<protocol.StatsRequest, protocol.StatsReply>;
  /** Creates a consumer group, or changes its settings. */
  readonly updateGroup: Operation<protocol.UpdateGroupRequest, protocol.UpdateGroupReply>;
  readonly removeGroup: Operation<protocol.RemoveGroupRequest, protocol.RemoveGroupReply>;
  readonly getProgress: Operation<protocol.ProgressRequest, protocol.ProgressReply>;
  readonly getConnections: Operation<protocol.ConnectionsRequest, protocol.ConnectionsReply>;
  /** Sets a consumer group's committed offsets. */
  readonly reset: Operation<protocol.ResetRequest, protocol.ResetReply>;
  /** Like `reset`, but it moves no queue forward. */
  readonly rewind: Operation<protocol.ResetRequest, protocol.ResetReply>;
  readonly moveToDeadLetters: Operation<protocol.DeadLetterRequest, protocol.DeadLetterReply>;
  readonly redriveDeadLetters: Operation<protocol.RedriveRequest, protocol.RedriveReply>;
  readonly importDeadLetters: Operation<protocol.ImportLettersRequest, protocol.DeadLetterReply>;
  readonly discardDeadLetters: Operation<protocol.RedriveRequest, protocol.DiscardLettersReply>;
  /** Lists the transactions that have used up their checks, or have no producer to ask. */
  readonly listUndecided: Operation<protocol.ListUndecidedRequest, protocol.ListUndecidedReply>;
  /** Commits or rolls back a transaction of any producer group. */
  readonly decideTransaction: Operation<protocol.DecideRequest, protocol.DecideReply>;
  readonly getRaftStatus: Operation<protocol.BrokerGroupRequest, protocol.RaftReport>;
  readonly changeMember: Operation<protocol.ChangeMemberRequest, protocol.RaftReport>;
  readonly transferLeader: Operation<protocol.TransferRequest, protocol.RaftReport>;
  readonly setWritable: Operation<protocol.SetWritableRequest, protocol.EmptyReply>;
  readonly changeNameServers: Operation<protocol.ChangeNameServersRequest, protocol.EmptyReply>;
  /** Reads a page of the committed log, for a backup. */
  readonly readLog: Operation<protocol.ReadLogRequest, protocol.LogPage>;
  /** Reads a range of an archive's file, for a backup. */
  readonly readArchive: Operation<protocol.ReadArchiveRequest, protocol.ArchiveBytes>;
}

/** What the leaders of other broker groups call. */
export interface InterBrokerApi {
  /** Says whether this broker group can take a change of a topic, and what it has of the topic. */
  readonly prepareTopic: Operation<protocol.PrepareTopicRequest, protocol.PrepareTopicReply>;
  /** Adopts the caller's copy of a topic if that is newer, and returns this broker group's. */
  readonly exchangeTopic: Operation<protocol.ExchangeTopicRequest, protocol.TopicCopy>;
  /** Says whether a subscription has finished queues whose keys have moved to the caller. */
  readonly checkFinished: Operation<protocol.CheckFinishedRequest, protocol.CheckFinishedReply>;
  /** Applies a reset that another host of the topic has had, unless this one has had it too, or a later one. */
  readonly forwardReset: Operation<protocol.ForwardResetRequest, protocol.EmptyReply>;
  /** Says what this broker group alone knows of a topic that consumers emit to. */
  readonly describeEmitTarget: Operation<protocol.EmitTargetRequest, protocol.EmitTarget>;
  /** Stores one round of another broker group's outbox. */
  readonly forward: Operation<protocol.ForwardRequest, protocol.ForwardReply>;
}

export interface BrokerApi extends ProduceApi, ConsumeApi, ClientAssignedApi, QueryApi, AdminApi, InterBrokerApi {}

/** The local form adds the calls that cannot be forwarded. */
export interface LocalBrokerApi extends BrokerApi {
  readonly brokerName: string;
  readonly getStatus: () => protocol.NodeStatus;
  readonly getReport: () => protocol.NodeReport;
  /** Opens the session of a push or pull consumer, which is assigned whole queues. Throws unless this node leads. */
  readonly openConsumer: (consumer: ConsumerSpec, listener: ConsumerSessionListener) => ConsumerSession;
}
