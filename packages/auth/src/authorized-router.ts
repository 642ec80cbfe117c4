/** This module wraps a gRPC server in a router that authorizes every request before its handler sees it. */
import { OrdoError } from "@ordomq/protocol";
import type { GrpcServer, Method, Router, Stream, StreamListener } from "@ordomq/transport";
import type { Authorizer, Principal } from "./authorizer.js";
import { serveLogins } from "./login-service.js";
import { type MethodRule, ruleOf } from "./method-rules.js";
import { type Permission, topicPermission } from "./permissions.js";

export function authorizedRouter(server: GrpcServer, authorizer: Authorizer): Router {
  const identityOf = serveLogins(server, authorizer);
  return {
    unary<Request, Reply>(method: Method<Request, Reply>, handle: (request: Request) => Promise<Reply> | Reply): void {
      const rule = ruleOf(method);
      server.unary(method, (request, connection) => {
        const principal = authorizer.principal(connection, identityOf(connection));
        principal.check([rule.baseline, ...(rule.permissions?.(request) ?? [])]);
        return handle(rule.restrictRequest?.(request, principal, () => {}) ?? request);
      });
    },
    stream<Request, Reply>(
      method: Method<Request, Reply>,
      accept: (stream: Stream<Reply>) => StreamListener<Request>,
    ): void {
      const rule = ruleOf(method);
      server.stream(method, (stream, connection) =>
        authorizeStream(stream, accept, rule, authorizer, authorizer.principal(connection, identityOf(connection))),
      );
    },
  };
}

function authorizeStream<Request, Reply>(
  stream: Stream<Reply>,
  accept: (stream: Stream<Reply>) => StreamListener<Request>,
  rule: MethodRule<Request, Reply>,
  authorizer: Authorizer,
  principal: Principal,
): StreamListener<Request> {
  // Only the first request shows whether the caller is a client or a node that forwards sends. So the connection is
  // marked as authenticated at that request, and not here.
  const denial = principal.denial([rule.baseline]);
  if (denial !== null) throw denial;
  let receivedFirst = false;
  let streamPermissions: readonly Permission[] = [];
  let open = true;
  let unwatch: (() => void) | undefined;
  const end = (): void => {
    open = false;
    unwatch?.();
  };
  const listener = accept({
    get congested(): boolean {
      return stream.congested;
    },
    connection: stream.connection,
    whenSent: (done): void => (stream.whenSent === undefined ? done() : stream.whenSent(done)),
    send: (reply): void => stream.send(rule.filterReply?.(reply, principal) ?? reply),
    mayPublish: (topic): boolean => principal.allows(topicPermission(topic, "PUB")),
    pause: (): void => stream.pause(),
    resume: (): void => stream.resume(),
    close(error): void {
      end();
      stream.close(error);
    },
  });
  const recheck = (): void => {
    const error = principal.denial([rule.baseline, ...streamPermissions]);
    if (error === null) return;
    end();
    stream.close(error);
    listener.onClose(error);
  };
  const sendReply = (reply: Reply): void => {
    if (stream.congested)
      throw new OrdoError("UNAVAILABLE", "the caller is not reading the replies to its rejected requests");
    stream.send(reply);
  };
  if (open) unwatch = authorizer.watch(recheck);
  return {
    onMessage(request): void {
      const permissions = rule.permissions?.(request) ?? [];
      principal.check(receivedFirst ? permissions : [rule.baseline, ...permissions]);
      receivedFirst = true;
      if (streamPermissions.length === 0) streamPermissions = permissions;
      listener.onMessage(rule.restrictRequest?.(request, principal, sendReply) ?? request);
    },
    onDrain: (): void => listener.onDrain?.(),
    onClose(error): void {
      end();
      listener.onClose(error);
    },
  };
}
