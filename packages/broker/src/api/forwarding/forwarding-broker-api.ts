/**
 * The forwarding form of the broker API. Each call goes to the broker group's leader, and waits through an election.
 */
import type { NodeStatus, OrdoError } from "@ordomq/protocol";
import type { Cluster } from "@ordomq/routing";
import type { BrokerApi } from "../broker-api.js";
import { mapOperations } from "../operation-methods.js";
import { openOwnLeaderSession } from "./own-leader-session.js";
import { RemoteProducerSession } from "./remote-producer-session.js";

/** Kept short, so that the reason for a failed open is known before the waiting sends reach their deadlines. */
const OPEN_TIMEOUT_MS = 1000;

/** One broker group, as any node sees it. */
export interface ForwardingBrokerApi extends BrokerApi {
  readonly brokerName: string;
  /** One address for each member, in order of node id. */
  memberAddresses(): string[];
  /** Rejects if the member does not answer. */
  memberStatus(address: string): Promise<NodeStatus>;
  /** Why the broker group is not answering, given the error of the caller's last attempt. */
  problemAfter(lastError: OrdoError | null): string;
}

/** `routing` must use a `LocalFirstNetwork`, which serves the operations when the leader is `node`. */
export function forwardingBrokerApi(
  routing: Cluster,
  brokerName: string,
  node: { readonly address: string; readonly api: BrokerApi },
): ForwardingBrokerApi {
  const group = routing.directory.group(brokerName);
  return {
    ...mapOperations((method) => (body, deadlineAtMs) => {
      const request = { ...body, header: group.header };
      return "fromReplica" in request && request.fromReplica === true
        ? group.callReplica(method, request, deadlineAtMs)
        : group.call(method, request, deadlineAtMs);
    }),
    openProducer: (options, listener) =>
      group.retryOnLeader(
        (address) =>
          address === node.address
            ? openOwnLeaderSession(node.api, group, options, listener)
            : RemoteProducerSession.open(routing, group, options, listener),
        routing.clock.now() + OPEN_TIMEOUT_MS,
      ),
    brokerName,
    memberAddresses: () => group.addresses,
    memberStatus: (address) => group.statusOf(address),
    problemAfter: (lastError) => group.problemAfter(lastError),
  };
}
