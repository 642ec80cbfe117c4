/** Notes the sends that are requests of request-reply, so that their replies find the way back. */
import { checkName } from "@ordomq/protocol";
import { type Command, type Reply, REQUEST, RESPONSE } from "@ordomq/rocketmq";
import { Condition } from "@ordomq/runtime";
import type { Call, Handler, Service } from "../../handler.js";
import { retryGroupOf } from "../consuming/names.js";
import type { RemotingContext } from "../context.js";
import { readSend } from "../sending/send-request.js";

/** Java 5.3.1 to 5.3.3 stop waiting for the reply as soon as the request's send is acknowledged. */
const IMPATIENT_VERSIONS = { first: 475, last: 479 } as const;
const MAX_HOLD_MS = 60_000;
/** An acknowledgement that came after the client's timeout would make a stored request look like a failed send. */
const HOLD_SHARE_OF_TIMEOUT = 0.9;

/** Wraps the service that stores sends. */
export function notingRequests(context: RemotingContext, sending: Service): Service {
  const handlers = { ...sending.handlers };
  for (const code of [REQUEST.sendMessage, REQUEST.sendMessageV2]) {
    const handler = handlers[code];
    if (handler === undefined) continue;
    handlers[code] = {
      ...handler,
      serve: (call) => (mayBeRequest(call.request) ? sendRequest(context, handler, call) : handler.serve(call)),
    };
  }
  return { ...sending, handlers };
}

/** Every send passes this test, so it decodes nothing. */
function mayBeRequest({ fields }: Command): boolean {
  return (fields.get("i") ?? fields.get("properties"))?.includes("REPLY_TO_CLIENT") === true;
}

async function sendRequest(
  { clients, clock, relay }: RemotingContext,
  sending: Handler,
  call: Call,
): Promise<Reply | null> {
  const { request, connection } = call;
  const { topic, properties } = readSend(request);
  const [clientId, correlationId] = [properties.get("REPLY_TO_CLIENT"), properties.get("CORRELATION_ID")];
  if (!clientId || !correlationId || retryGroupOf(topic) !== null) return sending.serve(call);
  checkName("topic", topic);
  // The reply can come before the send has been answered.
  const sent = relay.local.requests.add(clientId, correlationId, topic, clients.of(call));
  const { language, version } = request;
  const isImpatient = language === "JAVA" && version >= IMPATIENT_VERSIONS.first && version <= IMPATIENT_VERSIONS.last;
  if (sent === null || !isImpatient) return sending.serve(call);

  const holdMs = Math.min(MAX_HOLD_MS, HOLD_SHARE_OF_TIMEOUT * (Number(properties.get("TTL")) || 0));
  const untilMs = clock.now() + holdMs;
  const condition = new Condition(clock);
  let isReplied = false;
  sent.onReplied = (): void => {
    isReplied = true;
    condition.notifyAll();
  };
  const stopListening = connection.onClose(() => condition.notifyAll());
  try {
    const reply = await sending.serve(call);
    const isStored = (reply?.code ?? RESPONSE.success) === RESPONSE.success;
    if (isStored) await condition.until(() => isReplied || connection.closed, untilMs - clock.now());
    return reply;
  } finally {
    sent.onReplied = null;
    stopListening();
  }
}
