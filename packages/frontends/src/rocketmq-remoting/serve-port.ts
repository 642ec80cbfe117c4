/** Connects a port's remoting clients to a `RemotingServer`, under the access check that every protocol has. */
import type { Authorizer, Identity, Principal } from "@ordomq/auth";
import { secretsEqual } from "@ordomq/protocol";
import { type Command, connectOverSocket, RequestBudget, signaturesOf } from "@ordomq/rocketmq";
import type { Clock } from "@ordomq/runtime";
import { type Port, type ServerConnection, type ServerLog, ThrottledLogger } from "@ordomq/transport";
import type { RemotingServer } from "./remoting-server.js";

const KEEP_ALIVE_MS = 30_000;
const UNAUTHENTICATED_BYTES = 32 * 1024 * 1024;

interface PortParts {
  readonly authorizer: Authorizer;
  readonly clock: Clock;
  readonly log: ServerLog;
}

/** The ports share their budgets of memory. Callers that have yet to log in cannot use up that of the others. */
export function serveRemoting(
  server: RemotingServer,
  ports: readonly Port[],
  { authorizer, clock, log }: PortParts,
): void {
  const budgets = { clients: new RequestBudget(), unauthenticated: new RequestBudget(UNAUTHENTICATED_BYTES) };
  const throttledLog = new ThrottledLogger(log);
  for (const port of ports) {
    port.serveRemoting((socket, accepted) => {
      const authenticate = (request: Command): Principal => {
        if (accepted.rejection !== null) throw accepted.rejection;
        return authorizer.principal(accepted, identityOf(authorizer, accepted, request));
      };
      // The connection counts as a stream, so that it is not closed for seeming idle.
      const endCall = accepted.beginCall(true);
      accepted.socket.setKeepAlive(true, KEEP_ALIVE_MS);
      const connection = connectOverSocket(socket, {
        clock,
        budget: () => (accepted.unauthenticated ? budgets.unauthenticated : budgets.clients),
        tcp: accepted.socket,
        onRequest: (request, from) => server.serve(request, from, authenticate),
        onViolation: (problem) =>
          throttledLog.warn({ client: accepted.peer }, `closing a connection of the remoting protocol: ${problem}`),
      });
      connection.onClose(endCall);
      server.add(connection);
    });
  }
}

/** An empty access key stands for a node of the cluster, and no node calls over this protocol. */
function identityOf(authorizer: Authorizer, connection: ServerConnection, request: Command): Identity | null {
  const [accessKey, signature = ""] = [request.fields.get("AccessKey"), request.fields.get("Signature")];
  if (!authorizer.enabled || !accessKey) return null;
  return authorizer.authenticate(connection, accessKey, (secret) =>
    signaturesOf(request, secret).some((expected) => secretsEqual(signature, expected)),
  );
}
