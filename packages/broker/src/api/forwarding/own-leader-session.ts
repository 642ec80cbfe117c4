/**
 * Opens a producer session in process, when this node is the leader, and closes it if a newer leader is found.
 *
 * A local session ends by itself only with this node's leadership. But after a forced recovery on another node, this
 * node can go on leading a broker group that has been replaced, and would acknowledge sends into an abandoned log.
 */
import { OrdoError } from "@ordomq/protocol";
import type { BrokerGroup } from "@ordomq/routing";
import type { ProducerListener, ProducerOptions, ProducerSession } from "../../produce/producer-session.js";
import type { BrokerApi } from "../broker-api.js";

/** Call this only while `group` has this node as its known leader. */
export async function openOwnLeaderSession(
  api: BrokerApi,
  group: BrokerGroup,
  options: ProducerOptions,
  listener: ProducerListener,
): Promise<ProducerSession> {
  const { leader } = group;
  let stopWatching: (() => void) | null = null;
  const session = await api.openProducer(options, {
    get congested(): boolean {
      return listener.congested;
    },
    mayPublish: (topic) => listener.mayPublish(topic),
    onCheck: (check) => listener.onCheck(check),
    onKeepalive: () => listener.onKeepalive(),
    onCapacity: () => listener.onCapacity(),
    onClosed: (error): void => {
      stopWatching?.();
      listener.onClosed(error);
    },
  });
  const disconnect = (): void => {
    stopWatching?.();
    session.disconnect();
  };
  if (group.isReplaced(leader)) {
    disconnect();
    throw replaced();
  }
  stopWatching = group.onLeaderFound(() => {
    if (!group.isReplaced(leader)) return;
    disconnect();
    listener.onClosed(replaced());
  });
  return {
    sessionId: session.sessionId,
    maxBodyBytes: session.maxBodyBytes,
    get mustWait(): boolean {
      return session.mustWait;
    },
    heartbeat: () => session.heartbeat(),
    append: (batch, done) => session.append(batch, done),
    fence: (fence, done) => session.fence(fence, done),
    answerChecksFor: (checks) => session.answerChecksFor(checks),
    finishCheck: (id) => session.finishCheck(id),
    end: () => session.end(),
    disconnect,
  };
}

function replaced(): OrdoError {
  return new OrdoError("NOT_LEADER", "there is a newer leader");
}
