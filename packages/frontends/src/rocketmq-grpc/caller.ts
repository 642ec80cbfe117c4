/** Identifies the client behind a gRPC call: the client's language, id, namespace and deadline. */
import { hash } from "node:crypto";
import type { Deadline, Metadata } from "@grpc/grpc-js";
import type { Principal } from "@ordomq/auth";
import { checkName, deadLetterGroup, deadLetterTopic, isDeadLetterTopic, quoted } from "@ordomq/protocol";
import type { Clock } from "@ordomq/runtime";
import { Code, type Resource } from "./schema.js";
import { StatusError, withStatusCode } from "./status.js";

/** The time that an answer needs to reach the client before its deadline. */
const RETURN_TRIP_MS = 200;
const MAX_CALL_MS = 120_000;
/** The newest release of rocketmq-client-nodejs whose behaviour is known. */
const KNOWN_NODE_CLIENT = [1, 0, 8] as const;

/** The members that every kind of gRPC call has. */
export interface Call {
  readonly metadata: Metadata;
  readonly cancelled: boolean;
  getDeadline(): Deadline;
  getPeer(): string;
}

/** "node" is rocketmq-client-nodejs, which needs addresses and delays in a form of its own. */
export type Dialect = "standard" | "node" | "newer node";

/** The client that makes one call. It also maps that client's topic and consumer group names to OrdoMQ's. */
export class Caller {
  readonly dialect: Dialect;
  /** The language as the client names it: JAVA, GO, PYTHON, DOTNET, CPP or RUST. The Node client says HTTP. */
  readonly language: string;
  /** Whether the connection uses TLS. */
  readonly secure: boolean;
  /** When the answer must be sent, by the monotonic clock. */
  readonly deadlineAtMs: number;
  readonly principal: Principal;
  /** When the call arrived, in milliseconds since 1970. */
  readonly arrivedAtMs: number;
  readonly #clock: Clock;
  readonly #call: Call;
  #id: string | null = null;

  constructor(clock: Clock, call: Call, principal: Principal, secure: boolean) {
    this.#clock = clock;
    this.#call = call;
    this.secure = secure;
    this.principal = principal;
    this.arrivedAtMs = clock.wallNow();
    const leftMs = Number(call.getDeadline()) - this.arrivedAtMs - RETURN_TRIP_MS;
    this.deadlineAtMs = clock.now() + Math.min(leftMs, MAX_CALL_MS);
    this.language = this.header("x-mq-language");
    this.dialect = dialectOf(call);
  }

  /** Identifies the client among those of all accounts. A call needs it several times, and hashes it once. */
  get id(): string {
    return (this.#id ??= this.scopedId(""));
  }

  get cancelled(): boolean {
    return this.#call.cancelled;
  }

  /** The remote address and port of the call's connection. */
  get peer(): string {
    return this.#call.getPeer();
  }

  get remainingMs(): number {
    return this.deadlineAtMs - this.#clock.now();
  }

  header(name: string): string {
    return headerOf(this.#call, name);
  }

  /** Hashes `name` with the account and the client id, into a short id that no other client can produce. */
  scopedId(name: string): string {
    const clientId = this.header("x-mq-client-id");
    if (clientId === "") throw new StatusError(Code.CLIENT_ID_REQUIRED, "the call has no x-mq-client-id");
    return hash("sha256", `${this.principal.accessKey ?? ""}\n${clientId}\n${name}`, "base64url").slice(0, 22);
  }

  /** In a namespace, `orders` is the topic `namespace%orders`, and `%DLQ%billing` is `%DLQ%namespace%billing`. */
  topic(resource: Resource | undefined): string {
    const { name = "" } = resource ?? {};
    const prefix = this.#prefix(resource);
    const topic = isDeadLetterTopic(name) ? deadLetterTopic(prefix + deadLetterGroup(name)) : name && prefix + name;
    withStatusCode(Code.ILLEGAL_TOPIC, () => checkName("topic", topic));
    return topic;
  }

  group(resource: Resource | undefined): string {
    const { name = "" } = resource ?? {};
    const group = name && this.#prefix(resource) + name;
    withStatusCode(Code.ILLEGAL_CONSUMER_GROUP, () => checkName("group", group));
    return group;
  }

  /** The name by which the caller knows a topic. */
  clientTopicName(topic: string, resource: Resource | undefined): string {
    const prefix = this.#prefix(resource);
    return topic.startsWith(prefix) ? topic.slice(prefix.length) : topic;
  }

  /** Some calls carry the namespace only in the header, so the header comes first. */
  #prefix(resource: Resource | undefined): string {
    const namespace = this.header("x-mq-namespace") || (resource?.resourceNamespace ?? "");
    if (/^[\w|-]*$/.test(namespace)) return namespace && `${namespace}%`;
    const rule = "letters, digits or the characters - _ |";
    throw new StatusError(Code.BAD_REQUEST, `a namespace must be ${rule}, not ${quoted(namespace)}`);
  }
}

/**
 * The Go client adds all its headers again on each retry. HTTP/2 joins those of one name with commas, except that it
 * keeps only the first `authorization`. So the first value of each header is used, since those values come from the
 * same attempt.
 */
export function headerOf({ metadata }: Call, name: string): string {
  const value = metadata.get(name)[0]?.toString() ?? "";
  return name.startsWith("x-mq-") ? (value.split(",", 1)[0] ?? "").trim() : value;
}

export function dialectOf(call: Call): Dialect {
  if (headerOf(call, "x-mq-language") !== "HTTP" || !headerOf(call, "user-agent").includes("grpc-node-js"))
    return "standard";
  return isNewer(headerOf(call, "x-mq-client-version")) ? "newer node" : "node";
}

function isNewer(version: string): boolean {
  const parts = version.split(".").map((part) => Number.parseInt(part, 10));
  const difference = KNOWN_NODE_CLIENT.map((known, i) => (parts[i] ?? 0) - known).find((each) => each !== 0);
  return difference !== undefined && !(difference < 0);
}
