/** Serves a client's telemetry stream, which carries its settings and the server's transaction checks. */
import { type ServerDuplexStream, status as grpcStatus } from "@grpc/grpc-js";
import { type Caller, dialectOf, headerOf } from "./caller.js";
import type { GatewayContext } from "./context.js";
import { Code, type Settings, type Status, type TelemetryCommand } from "./schema.js";
import { answerSettings, genericSettings } from "./settings.js";
import { OK } from "./status.js";

export type TelemetryCall = ServerDuplexStream<TelemetryCommand, TelemetryCommand>;

/** The gRPC status for each HTTP status that a RocketMQ code begins with. */
const GRPC_CODES: Readonly<Partial<Record<number, grpcStatus>>> = {
  400: grpcStatus.INVALID_ARGUMENT,
  401: grpcStatus.UNAUTHENTICATED,
  403: grpcStatus.PERMISSION_DENIED,
  404: grpcStatus.NOT_FOUND,
  429: grpcStatus.RESOURCE_EXHAUSTED,
  505: grpcStatus.UNIMPLEMENTED,
};

/** Answers each `Settings`, one at a time, and ends when the client does: a Node client cannot exit before that. */
export function serveTelemetry(
  call: TelemetryCall,
  admit: (settings: Settings | null) => readonly [GatewayContext, Caller],
  toStatus: (error: unknown) => Status,
): void {
  let open = true;
  let detach: (() => void) | undefined;
  const attach = (settings: Settings | null): readonly [GatewayContext, Caller] => {
    const [context, caller] = admit(settings);
    const client = context.clients.of(caller);
    client.attach(call);
    detach = (): void => client.detach(call);
    return [context, caller];
  };
  const end = (): void => {
    open = false;
    detach?.();
  };
  const answer = async (settings: Settings): Promise<void> => {
    call.pause();
    try {
      const value = await answerSettings(...attach(settings), settings);
      if (open) call.write({ status: OK, command: { $case: "settings", value } }, () => call.resume());
    } catch (error) {
      const status = toStatus(error);
      if (open && refuse(call, settings, status) === "ended") end();
    }
  };
  call.on("data", ({ command }: TelemetryCommand) => {
    if (open && command?.$case === "settings") void answer(command.value);
  });
  call.on("cancelled", end);
  call.on("end", () => {
    if (open) call.end();
    end();
  });
  try {
    // Python sends its settings only 5 minutes after it has reopened a broken stream. It can take checks before that.
    attach(null);
  } catch (error) {
    // The client gets the error when it sends its settings.
    toStatus(error);
  }
}

/** Every client waits for settings at its start, and each language has its own way to be told that none will come. */
function refuse(call: TelemetryCall, settings: Settings, status: Status): "ended" | "open" {
  const client = { dialect: dialectOf(call), language: headerOf(call, "x-mq-language") };
  const leaderless = status.code === Code.HA_NOT_AVAILABLE;
  // An error status makes the Node client's start fail. If the stream ends, that client keeps reopening it, even after
  // its shutdown. So the stream is ended only while there is no leader, when retrying is useful.
  if (client.dialect !== "standard" && !leaderless) {
    call.write({ status, command: undefined }, () => call.resume());
    return "open";
  }
  if (!leaderless) call.write({ status, command: undefined });
  // The Python client's start blocks until it gets settings. It logs the stream's error, and its calls get the same
  // refusal.
  if (client.language === "PYTHON")
    call.write({ status: OK, command: { $case: "settings", value: genericSettings(client, settings) } });
  const code = leaderless ? grpcStatus.UNAVAILABLE : GRPC_CODES[Math.floor(status.code / 100)];
  call.emit("error", { code: code ?? grpcStatus.INTERNAL, details: `${status.code}: ${status.message}` });
  return "ended";
}
