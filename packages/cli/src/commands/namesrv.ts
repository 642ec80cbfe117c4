import type { Admin } from "@ordomq/client";
import { type NameServerFlags, parseNameServerConf } from "@ordomq/conf";
import { startNameServer } from "@ordomq/namesrv";
import { notifyParentReady, stopRequested } from "@ordomq/terminal";
import { localAddressOf } from "@ordomq/transport";
import { VERSION } from "../version.js";
import { createLogger, readServerConf, type ServerOptions } from "./server.js";
import { withClientOn } from "./with-client.js";

const DEADLINE_MS = 10_000;

export interface NameServerOptions extends ServerOptions, NameServerFlags {}

export async function runNameServer(options: NameServerOptions): Promise<void> {
  const stopping = stopRequested();
  const { config, warnings } = parseNameServerConf(...(await readServerConf(options.configFile)), options, process.env);
  const log = createLogger(options.logLevel, {}, warnings);
  const server = await startNameServer(config, log, VERSION, (dialOptions) => {
    const asNode = (use: (admin: Admin) => Promise<unknown>): Promise<unknown> =>
      withClientOn([localAddressOf(config.tcp)], dialOptions, ({ admin }) => use(admin));
    return {
      deleteTopic: (topic) => asNode((admin) => admin.deleteTopic({ topic, deadlineMs: DEADLINE_MS })),
      deleteProgress: (topic, group) => asNode((admin) => admin.deleteGroup({ topic, group, deadlineMs: DEADLINE_MS })),
    };
  });
  notifyParentReady();
  log.info({ reason: await stopping }, "stopping");
  await server.stop();
  log.info("stopped");
}
