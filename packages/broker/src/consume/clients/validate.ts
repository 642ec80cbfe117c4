/** Checks what the calls of client-assigned consumer groups say about their clients. */
import { checkName, type ClientMember, type ClientRef, invalid, LIMITS, OrdoError, quoted } from "@ordomq/protocol";

const MAX_ID_LENGTH = 255;
const MAX_TOPICS = 1000;
const MAX_LANGUAGE_LENGTH = 32;
const MAX_VERSION = 2 ** 32 - 1;

export function checkId(kind: "client id" | "connection id", id: string): void {
  if (id === "" || id.length > MAX_ID_LENGTH)
    throw invalid(`a ${kind} has 1 to ${MAX_ID_LENGTH} characters, unlike ${quoted(id)}`);
  // The log would hold another character in its place, and so another id.
  if (/\p{Surrogate}/u.test(id)) throw invalid(`a ${kind} must be valid Unicode, unlike ${quoted(id)}`);
}

export function validCaller(caller: ClientRef | undefined): ClientRef {
  const { clientId = "", connectionId = "" } = caller ?? {};
  checkId("connection id", connectionId);
  return { clientId, connectionId };
}

/** Returns the member in one form for each meaning, so that a heartbeat that says nothing new can be recognized. */
export function validMember(member: ClientMember | undefined): ClientMember {
  if (member === undefined) throw invalid("a heartbeat must describe its member");
  const { clientId, subscriptions, broadcasting, push, start, language, version, address } = member;
  checkId("client id", clientId);
  if (version > MAX_VERSION) throw invalid(`a client's version is at most ${MAX_VERSION}, unlike ${version}`);
  if (subscriptions.length > MAX_TOPICS)
    throw new OrdoError("LIMIT_EXCEEDED", `a member of a consumer group subscribes to at most ${MAX_TOPICS} topics`);
  const filters = [...new Map(subscriptions.map((each) => [each.topic, each])).values()].map((each) => {
    const { tags = "", sql = "" } = each.filter ?? {};
    checkName("topic", each.topic);
    if (tags.length + sql.length > LIMITS.filterLength)
      throw new OrdoError("INVALID_FILTER", `a filter has at most ${LIMITS.filterLength} characters`);
    return { topic: each.topic, filter: { tags, sql }, version: each.version };
  });
  return {
    clientId,
    subscriptions: filters.toSorted((a, b) => (a.topic < b.topic ? -1 : 1)),
    broadcasting,
    push,
    start,
    language: language.slice(0, MAX_LANGUAGE_LENGTH),
    version,
    address: address.slice(0, LIMITS.addressLength),
  };
}
