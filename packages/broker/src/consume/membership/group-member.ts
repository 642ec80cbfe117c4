/**
 * Defines a member of a consumer group, as the leader sees it. There are two kinds: the session of one push or pull
 * consumer, and the POP subscription that serves all POP receivers of a topic. Both own queues.
 */
import type { QueueAssignment, SubscriptionOptions, Topic } from "@ordomq/protocol";
import type { QueueConsumeState } from "../../state/queue-consume-state.js";
import type { SubscriptionName } from "../../state/subscriptions.js";

/** Who a member is, and what it must agree on with the other members. */
export interface MemberSpec {
  readonly group: string;
  readonly topic: string;
  readonly consumerId: string;
  readonly instance: string;
  readonly options: SubscriptionOptions;
  /** The queues that the member asks for, if the members of its consumer group choose their own. */
  readonly queueIds: readonly number[];
}

/** What the leader tells a member about the queues that it owns. */
export interface GroupMember {
  readonly queueIds: readonly number[];
  /** Starts delivering the queue, unless the member already has it in the same epoch. */
  assign(queueId: number, queue: QueueConsumeState): void;
  /** Stops delivering the queue. The queue gets its next owner once the member has released it. */
  revoke(queueId: number): void;
  hasReleased(assignment: QueueAssignment): boolean;
  /** The number of messages that a consumer is working on, apart from those that the log records as in flight. */
  inFlight(queueId: number): number;
  /** The queue has new messages. */
  onStored(queueId: number): void;
  /** An administrator or a POP receiver has acknowledged the message, or moved it to the dead letters. */
  onWithdrawn(queueId: number, offset: number): void;
  /** The message is back from the dead letters. */
  onRedriven(queueId: number, offset: number): void;
  /** A POP receiver has changed the time at which the message is due. */
  onRescheduled(queueId: number, offset: number): void;
  /** The topic or the consumer group's settings may have changed. `topic` is undefined if it has been deleted. */
  onTopic(topic: Topic | undefined): void;
  /** The membership has ended: cleanly after the member left, or else by a timeout or a newer connection. */
  evict(cleanly: boolean): void;
}

/** Only the instances of a broadcasting consumer group have subscriptions of their own. */
export function subscriptionOf({
  group,
  topic,
  instance,
  options,
}: Omit<MemberSpec, "consumerId" | "queueIds">): SubscriptionName {
  return { group, topic, instance: options.sharing === "broadcast" ? instance : "" };
}
