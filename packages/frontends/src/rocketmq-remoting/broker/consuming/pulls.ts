/** Serves the pulls of push, lite pull and plain pull consumers. */
import { compileFilter, type Filter, OrdoError, type PullReply, type PullRequest } from "@ordomq/protocol";
import { type Command, integerField, RemotingError, type Reply, REQUEST, RESPONSE, textField } from "@ordomq/rocketmq";
import type { Call, Handler, Service } from "../../handler.js";
import type { ConsumingContext } from "./consuming-context.js";
import { HOLD_MS, WAIT_SLICE_MS } from "./deadlines.js";
import { filterOf, filterVersionOf } from "./heartbeat-body.js";
import { type GroupQueue, queueOf, toConsumeQueue } from "./names.js";
import { getOffset } from "./offsets.js";
import { pulledMessages } from "./pulled-messages.js";
import { refOf, type Session } from "./sessions.js";

const PULL_FLAG = { commit: 1, mayWait: 2, hasFilter: 4 } as const;
/** Clients give up on a pull after 30 s. */
const MAX = { messages: 1024, bytes: 1024 * 1024, waitMs: 20_000, holdMs: 8000 } as const;

/** RocketMQ's tools read under this name, which every broker knows without its being created. */
const TOOLS_GROUP = "TOOLS_CONSUMER";

type Request = Omit<PullRequest, "header" | "waitMs">;
type Bounds = Pick<PullReply, "start" | "end">;

export function pullHandlers(context: ConsumingContext): Service["handlers"] {
  const handler: Handler = { permissions: toConsumeQueue, serve: (call) => pull(context, call) };
  return { [REQUEST.pullMessage]: handler, [REQUEST.litePullMessage]: handler };
}

async function pull(context: ConsumingContext, call: Call): Promise<Reply | null> {
  const { clock, sessions, throttledLog, watcher } = context;
  const { request: command, connection, principal } = call;
  const [session, queue, flags] = [sessions.of(call), queueOf(command), integerField(command, "sysFlag")];
  const waitMs = (flags & PULL_FLAG.mayWait) === 0 ? 0 : integerField(command, "suspendTimeoutMillis", 0);
  const untilMs = clock.now() + within(waitMs, 0, MAX.waitMs);
  const [offset, commitOffset] = [offsetField(command, "queueOffset"), offsetField(command, "commitOffset")];
  const hasFilter = (flags & PULL_FLAG.hasFilter) !== 0;
  // Tools pull with a filter and commit nothing, and have no use for the changes of their consumer group.
  if (!hasFilter || (flags & PULL_FLAG.commit) !== 0) watcher.follow(session, queue.group);
  const request: Request = {
    ...queue,
    group: queue.group === TOOLS_GROUP && hasFilter && queue.topic !== "" ? "" : queue.group,
    offset,
    client: refOf(context, session.client),
    filter: hasFilter && queue.topic !== "" ? await ownFilter(context, command, queue) : undefined,
    filterVersion: filterVersionOf(integerField(command, "subVersion", 0)),
    maxMessages: within(integerField(command, "maxMsgNums"), 1, MAX.messages),
    maxBytes: within(integerField(command, "maxMsgBytes", MAX.bytes), 1, MAX.bytes),
    commitOffset: (flags & PULL_FLAG.commit) === 0 ? undefined : commitOffset,
  };
  const correction = commitOffset === undefined ? await correctGuess(context, session, request) : null;
  if (correction !== null) return correction;
  let reply = await poll(context, session, request, untilMs);
  // Java gives its filter a new version at every rebalance, and may not tell of it for 30 s. Clients check tags again.
  if (reply.outcome === "filter_outdated" && command.fields.get("expressionType") === "TAG")
    reply = await poll(context, session, { ...request, filter: { tags: "", sql: "" } }, untilMs);
  if (connection.closed) return null;
  // The caller may have lost its rights while it waited.
  principal.check(toConsumeQueue(command));
  if (reply.outcome === "filter_unknown")
    throw new RemotingError(RESPONSE.subscriptionNotExist, `no heartbeat has subscribed to ${queue.topic} yet`);
  if (reply.outcome === "filter_outdated")
    throw new RemotingError(RESPONSE.subscriptionNotLatest, `no heartbeat has given this filter of ${queue.topic} yet`);
  if (reply.outcome === "moved" || offset === undefined)
    return replyOf(RESPONSE.pullOffsetMoved, reply.nextOffset, reply);
  if (isEmpty(reply))
    return replyOf(
      reply.nextOffset > offset ? RESPONSE.pullRetryImmediately : RESPONSE.pullNotFound,
      reply.nextOffset,
      reply,
    );
  const { body, nextOffset } = await pulledMessages(context, principal, queue, reply, untilMs + MAX.holdMs).catch(
    (error: unknown) => {
      if (error instanceof OrdoError && error.code === "MESSAGE_TOO_LARGE")
        throttledLog.warn({ ...queue, offset }, `a queue waits, because ${error.message}`);
      throw error;
    },
  );
  // A client that is behind with its replies asks again, and that request is read once it has caught up.
  if (connection.congested) return replyOf(RESPONSE.pullRetryImmediately, offset, reply);
  return { ...replyOf(RESPONSE.success, nextOffset, reply), body };
}

/** Waits until the reply has something to tell, the time is up, or the connection has ended. */
async function poll(
  { clock, cluster }: ConsumingContext,
  { client: { connection } }: Session,
  first: Request,
  untilMs: number,
): Promise<PullReply> {
  for (let request = first; ; request = { ...first, commitOffset: undefined }) {
    const waitMs = Math.ceil(within(untilMs - clock.now(), 0, WAIT_SLICE_MS));
    const reply = await cluster.ownBrokerGroup.pull({ ...request, waitMs }, untilMs + MAX.holdMs);
    const hasNews = reply.outcome !== "pulled" || reply.nextOffset !== request.offset || !isEmpty(reply);
    if (hasNews || waitMs < WAIT_SLICE_MS || connection.closed) return reply;
  }
}

/**
 * If its query of the consumer group's offset fails in any way, ali-ons starts at the queue's end. A push consumer that
 * has guessed like that has no offset to commit, and says so with -1. It is sent back to what it would have skipped.
 */
async function correctGuess(context: ConsumingContext, session: Session, request: Request): Promise<Reply | null> {
  const { group, topic, queueId, offset: guess } = request;
  if (guess === undefined || session.isPlaced(request)) return null;
  const { offset, ...bounds } = await getOffset(context, { group, topic, queueId });
  session.setPlaced(request, true);
  return offset !== undefined && offset < guess ? replyOf(RESPONSE.pullOffsetMoved, offset, bounds) : null;
}

/** Go's push consumer calls every filter in a pull a tag. Read as one, its SQL would pass over all messages. */
async function ownFilter({ clock, cluster }: ConsumingContext, command: Command, queue: GroupQueue): Promise<Filter> {
  const filter = filterOf(command.fields.get("expressionType"), textField(command, "subscription", ""));
  const asSql = { tags: "", sql: filter.tags };
  if (command.language !== "GO" || filter.tags === "" || !compiles(asSql)) return filter;
  const { filters } = await cluster.ownBrokerGroup.getMembers({ group: queue.group }, clock.now() + HOLD_MS);
  return filters.some((logged) => logged.topic === queue.topic && logged.filter?.sql === asSql.sql) ? asSql : filter;
}

function compiles(filter: Filter): boolean {
  try {
    compileFilter(filter);
    return true;
  } catch {
    return false;
  }
}

/** Clients need all four fields, whatever the code. */
function replyOf(code: number, nextBeginOffset: number, { start, end }: Bounds): Reply {
  return { code, fields: { nextBeginOffset, minOffset: start, maxOffset: end, suggestWhichBrokerId: 0 } };
}

/** A client that has no offset sends a negative one. */
function offsetField(command: Command, name: string): number | undefined {
  const offset = integerField(command, name, 0);
  return offset < 0 ? undefined : Math.min(offset, Number.MAX_SAFE_INTEGER);
}

function isEmpty({ deliveries, retries }: PullReply): boolean {
  return deliveries.length + retries.length === 0;
}

function within(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(most, value));
}
