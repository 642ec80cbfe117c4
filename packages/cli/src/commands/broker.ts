/** `ordo broker` runs one broker node, or prints the settings that the node would run with. */
import { formatConf, parseBrokerConf, readServerConf } from "@ordomq/conf";
import { createLogger, loadBroker } from "@ordomq/server";
import { printNote } from "@ordomq/terminal";
import { VERSION } from "../package-info.js";

export interface BrokerOptions {
  readonly configFile?: string;
  readonly logLevel: string;
  readonly namesrvAddr?: readonly string[];
  readonly printConfigItem?: boolean;
}

export async function broker(options: BrokerOptions): Promise<void> {
  const sources = { flag: options.namesrvAddr, environment: process.env };
  const { config, warnings } = parseBrokerConf(...(await readServerConf(options.configFile)), sources);
  if (options.printConfigItem) {
    for (const warning of warnings) printNote(`warning: ${warning}`);
    process.stdout.write(formatConf(Object.fromEntries(config.settings.map(({ key, value }) => [key, value]))));
    return;
  }
  const { runBroker } = await loadBroker();
  const log = createLogger(options.logLevel, { brokerName: config.brokerName, nodeId: config.nodeId }, warnings);
  await runBroker(config, log, VERSION);
}
