import type { Admin } from "@ordomq/client";
import { startNameServer } from "@ordomq/namesrv";
import { formatAddress } from "@ordomq/protocol";
import { announceReady, type NameServerFlags, parseNameServerConf, stopRequested } from "@ordomq/toolkit";
import { VERSION } from "../version.js";
import { confOf, createLogger, type ServerOptions } from "./server.js";
import { withClient } from "./with-client.js";

const DEADLINE_MS = 10_000;

export interface NameServerOptions extends ServerOptions, NameServerFlags {}

export async function runNameServer(options: NameServerOptions): Promise<void> {
  const stopping = stopRequested();
  const { config, warnings } = parseNameServerConf(...(await confOf(options.configFile)), options, process.env);
  const log = createLogger(options.logLevel, {}, warnings);
  const host = { "0.0.0.0": "127.0.0.1", "::": "::1" }[config.tcp.host] ?? config.tcp.host;
  const asClient = (use: (admin: Admin) => Promise<unknown>): Promise<unknown> =>
    withClient({ namesrvAddr: [formatAddress({ ...config.tcp, host })] }, ({ admin }) => use(admin));
  const server = await startNameServer(config, log, VERSION, {
    deleteTopic: (topic) => asClient((admin) => admin.deleteTopic({ topic, deadlineMs: DEADLINE_MS })),
    deleteProgress: (topic, group) => asClient((admin) => admin.deleteGroup({ topic, group, deadlineMs: DEADLINE_MS })),
  });
  announceReady();
  log.info({ reason: await stopping }, "stopping");
  await server.stop();
  log.info("stopped");
}
