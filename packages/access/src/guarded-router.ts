/** This module wraps a gRPC server in a router that authorizes every request before its handler sees it. */
import {
  type GrpcServer,
  type Method,
  OrdoError,
  type Router,
  type Stream,
  type StreamListener,
} from "@ordomq/protocol";
import type { Gate, Pass } from "./gate.js";
import { serveLogins } from "./logins.js";
import { type Need, topicNeed } from "./needs.js";
import { type Rule, ruleOf } from "./rules.js";

export function guarded(server: GrpcServer, gate: Gate): Router {
  const identityOf = serveLogins(server, gate);
  return {
    unary<Request, Reply>(method: Method<Request, Reply>, handle: (request: Request) => Promise<Reply> | Reply): void {
      const rule = ruleOf(method);
      server.unary(method, (request, visitor) => {
        const pass = gate.pass(visitor, identityOf(visitor));
        pass.check([rule.entry, ...(rule.needs?.(request) ?? [])]);
        return handle(rule.narrow?.(request, pass, () => {}) ?? request);
      });
    },
    stream<Request, Reply>(
      method: Method<Request, Reply>,
      accept: (stream: Stream<Reply>) => StreamListener<Request>,
    ): void {
      const rule = ruleOf(method);
      server.stream(method, (stream, visitor) =>
        guardStream(stream, accept, rule, gate, gate.pass(visitor, identityOf(visitor))),
      );
    },
  };
}

function guardStream<Request, Reply>(
  stream: Stream<Reply>,
  accept: (stream: Stream<Reply>) => StreamListener<Request>,
  rule: Rule<Request, Reply>,
  gate: Gate,
  pass: Pass,
): StreamListener<Request> {
  // Only the first request tells a forwarding producer, which is a node, from a client. So the connection is marked as
  // authenticated at that request, and not here.
  const objection = pass.objection([rule.entry]);
  if (objection !== null) throw objection;
  let greeted = false;
  let standing: readonly Need[] = [];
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
    send: (reply): void => stream.send(rule.censor?.(reply, pass) ?? reply),
    mayPublish: (topic): boolean => pass.allows(topicNeed(topic, "PUB")),
    pause: (): void => stream.pause(),
    resume: (): void => stream.resume(),
    close(error): void {
      end();
      stream.close(error);
    },
  });
  const recheck = (): void => {
    const error = pass.objection([rule.entry, ...standing]);
    if (error === null) return;
    end();
    stream.close(error);
    listener.onClose(error);
  };
  const answer = (reply: Reply): void => {
    if (stream.congested) throw new OrdoError("UNAVAILABLE", "the caller does not read its refusals");
    stream.send(reply);
  };
  if (open) unwatch = gate.watch(recheck);
  return {
    onMessage(request): void {
      const needs = rule.needs?.(request) ?? [];
      pass.check(greeted ? needs : [rule.entry, ...needs]);
      greeted = true;
      if (standing.length === 0) standing = needs;
      listener.onMessage(rule.narrow?.(request, pass, answer) ?? request);
    },
    onDrain: (): void => listener.onDrain?.(),
    onClose(error): void {
      end();
      listener.onClose(error);
    },
  };
}
