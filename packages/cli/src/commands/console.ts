/** `ordo console` serves the web console until it is told to stop. */
import { startConsole } from "@ordomq/console";
import { createLogger } from "@ordomq/server";
import { CliError, notifyParentReady, printLine, stopRequested } from "@ordomq/terminal";
import { type TlsFlags, tlsOf } from "./with-client.js";

export interface ConsoleOptions extends TlsFlags {
  readonly namesrvAddr: readonly string[];
  readonly host: string;
  readonly port: number;
  readonly publicHost?: readonly string[];
  readonly allowRemote?: boolean;
  readonly cert?: string;
  readonly key?: string;
}

export async function runConsole(options: ConsoleOptions): Promise<void> {
  const { namesrvAddr, host, port, cert, key, publicHost = [], allowRemote = false } = options;
  if ((cert === undefined) !== (key === undefined)) throw new CliError("--cert and --key go together");
  const stopping = stopRequested();
  const config = {
    endpoint: { host, port },
    certificate: cert === undefined || key === undefined ? null : { certPath: cert, keyPath: key },
    cluster: { nameServers: namesrvAddr, tls: await tlsOf(options) },
    publicHosts: publicHost,
    allowRemote,
  };
  const server = await startConsole(config, createLogger("info", {}, []));
  printLine(`Console  ${server.url}`);
  notifyParentReady();
  await stopping;
  await server.stop();
}
