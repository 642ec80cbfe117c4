/** `ordo namesrv` runs a name server. */
import { type NameServerFlags, parseNameServerConf, readServerConf } from "@ordomq/conf";
import { createLogger, loadNameServer } from "@ordomq/server";
import { VERSION } from "../package-info.js";

export interface NameServerOptions extends NameServerFlags {
  readonly configFile?: string;
  readonly logLevel: string;
}

export async function namesrv(options: NameServerOptions): Promise<void> {
  const { config, warnings } = parseNameServerConf(...(await readServerConf(options.configFile)), options, process.env);
  const { runNameServer } = await loadNameServer();
  await runNameServer(config, createLogger(options.logLevel, {}, warnings), VERSION);
}
