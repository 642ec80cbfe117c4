/** Defines what a push or pull consumer asks for when it opens a session, and validates that. */
import {
  checkInstance,
  checkName,
  compileFilter,
  invalid,
  LIMITS,
  OrdoError,
  type Position,
  type SubscriptionOptions,
} from "@ordomq/protocol";
import type { BrokerConfig } from "../../config.js";
import type { StateMachine } from "../../state/state-machine.js";
import { type MemberSpec, subscriptionOf } from "../membership/group-member.js";
import { inheritedOrdering } from "../membership/inherited-ordering.js";

/** The values come from a client, and are not trusted. */
export interface ConsumerSpec extends Omit<MemberSpec, "options"> {
  readonly options: SubscriptionOptions | undefined;
  /** Where the consumer group starts, if it has never consumed the topic. */
  readonly start: Position | undefined;
  /** The retry limit, unless the consumer group has one of its own. */
  readonly maxRetries?: number | undefined;
  /** How many unacknowledged messages of one queue the consumer will hold. */
  readonly prefetch: number;
  /** Deliveries carry no records, because the consumer reads those from a follower. */
  readonly offsetsOnly: boolean;
}

/** Describes the consumer as a member of its consumer group, and decides its ordering if it has not chosen one. */
export function memberSpecOf(state: StateMachine, consumer: ConsumerSpec): MemberSpec {
  const { group, topic, consumerId, instance, queueIds, options } = consumer;
  if (options === undefined) throw invalid("a consumer must say how it consumes");
  const spec = { group, topic, consumerId, instance, queueIds, options };
  if (options.defaultOrdering !== true) return spec;
  const decided = { ...options, ...inheritedOrdering(state, subscriptionOf(spec)) };
  // The leader does not read the messages of a consumer that reads from a follower, so it cannot tell their keys apart.
  if (consumer.offsetsOnly && decided.ordering === "by_key") decided.ordering = "by_queue";
  return { ...spec, options: decided };
}

/** Returns the consumer's `memberSpecOf`, or throws if the consumer is invalid or the settings do not allow it. */
export function validateConsumer(state: StateMachine, config: BrokerConfig, consumer: ConsumerSpec): MemberSpec {
  const { group, consumerId, instance, queueIds } = consumer;
  checkName("consumer id", consumerId);
  checkName("group", group);
  checkName("topic", consumer.topic);
  if (queueIds.length > LIMITS.queuesPerShard)
    throw new OrdoError("LIMIT_EXCEEDED", `a consumer names at most ${LIMITS.queuesPerShard} queues`);
  const spec = memberSpecOf(state, consumer);
  const { sharing, ordering, filter } = spec.options;
  if (instance !== "" || sharing === "broadcast") checkInstance(instance);
  if (queueIds.length > 0 && sharing !== "assigned") throw invalid("only an assigned consumer names queues");
  const { orderly, broadcast } = state.groups.get(group)?.settings ?? {};
  if (orderly === true && ordering === "concurrent")
    throw new OrdoError("GROUP_CONFLICT", `group ${group} is set to take only orderly consumers`);
  if (broadcast === false && sharing === "broadcast")
    throw new OrdoError("GROUP_CONFLICT", `group ${group} is set to take no broadcasting consumers`);
  const leaderNeedsRecords = compileFilter(filter) !== null || ordering === "by_key";
  if (!consumer.offsetsOnly) return spec;
  if (leaderNeedsRecords) throw invalid("a consumer that reads from a follower can have no filter or order by key");
  if (config.followerReads) return spec;
  throw new OrdoError("FOLLOWER_READS_OFF", `${config.brokerName} does not have slaveReadEnable=true`);
}
