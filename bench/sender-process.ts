/** This module runs a client that sends from a process of its own. sender-main.ts is that process. */
import { fork } from "node:child_process";
import { once } from "node:events";
import { z } from "zod";

export const senderSchema = z.object({
  /** OrdoMQ's SDK dials a name server, and RocketMQ's client dials a broker. */
  client: z.enum(["sdk", "rocketmq"]),
  address: z.string(),
  topic: z.string(),
});

/** The sender starts a load when it gets a profile, and answers "stop" with the load's result. */
export const requestSchema = z.union([z.object({ inFlight: z.number(), bytes: z.number() }), z.literal("stop")]);

const connectedSchema = z.object({ gatewayPort: z.number().nullable() });
const resultSchema = z.object({ rate: z.number(), p50: z.number(), max: z.number(), failure: z.string().nullable() });

export type SenderResult = z.infer<typeof resultSchema>;

export interface SenderProcess {
  /** The port of the broker that RocketMQ's client sends through, which follows from its id. It is null for the SDK. */
  readonly gatewayPort: number | null;
  /** Keeps `inFlight` sends in flight while `work` runs. It throws if a send fails. */
  sendDuring(inFlight: number, bytes: number, work: () => Promise<unknown>): Promise<SenderResult>;
}

/** Runs `use` with a sender that is connected, and then ends the sender. */
export async function withSender<T>(
  options: z.infer<typeof senderSchema>,
  use: (sender: SenderProcess) => Promise<T>,
): Promise<T> {
  const child = fork(new URL("sender-main.ts", import.meta.url), [JSON.stringify(options)]);
  const exit = once(child, "exit");
  const reply = (): Promise<unknown[]> =>
    Promise.race([once(child, "message"), exit.then(() => Promise.reject(new Error("the sender's process ended")))]);
  const ask = async (request: z.infer<typeof requestSchema>): Promise<unknown> => {
    child.send(request);
    return (await reply())[0];
  };
  try {
    const { gatewayPort } = connectedSchema.parse((await reply())[0]);
    return await use({
      gatewayPort,
      async sendDuring(inFlight, bytes, work): Promise<SenderResult> {
        await ask({ inFlight, bytes });
        await work();
        const result = resultSchema.parse(await ask("stop"));
        if (result.failure !== null) throw new Error(`a send to ${options.topic} failed: ${result.failure}`);
        return result;
      },
    });
  } finally {
    child.kill("SIGKILL");
    await exit;
  }
}
