import { type ServerDuplexStream, status as grpcStatus } from "@grpc/grpc-js";
import type { Caller } from "./caller.js";
import type { Context } from "./context.js";
import { Code, type Settings, type Status, type TelemetryCommand } from "./schema.js";
import { answerSettings } from "./settings.js";
import { OK } from "./status.js";

export type TelemetryCall = ServerDuplexStream<TelemetryCommand, TelemetryCommand>;

/** Answers each `Settings`, one at a time, and ends when the client does: a Node client cannot exit before that. */
export function serveTelemetry(
  call: TelemetryCall,
  admit: (settings: Settings) => readonly [Context, Caller],
  explain: (error: unknown) => Status,
): void {
  let open = true;
  let detach: (() => void) | undefined;
  const end = (): void => {
    open = false;
    detach?.();
  };
  const answer = async (settings: Settings): Promise<void> => {
    call.pause();
    let reply: TelemetryCommand;
    try {
      const [context, caller] = admit(settings);
      const client = context.clients.of(caller);
      if (open) client.attach(call);
      detach = (): void => client.detach(call);
      reply = { status: OK, command: { $case: "settings", value: await answerSettings(context, caller, settings) } };
    } catch (error) {
      reply = { status: explain(error), command: undefined };
    }
    if (!open) return;
    // A status would fail the client's start. After a broken stream it asks again, for as long as there is no leader.
    if (reply.status?.code === Code.HA_NOT_AVAILABLE) {
      end();
      return void call.emit("error", { code: grpcStatus.UNAVAILABLE, details: reply.status.message });
    }
    call.write(reply, () => call.resume());
  };
  call.on("data", ({ command }: TelemetryCommand) => command?.$case === "settings" && void answer(command.value));
  call.on("cancelled", end);
  call.on("end", () => {
    if (open) call.end();
    end();
  });
}
