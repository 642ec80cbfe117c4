/** This module runs a name server as the main job of a process, until a signal stops it. */
import { type Admin, Client } from "@ordomq/client";
import { type NameServerConfig, startNameServer } from "@ordomq/namesrv";
import { systemClock, systemRandomness } from "@ordomq/runtime";
import { notifyParentReady, stopRequested } from "@ordomq/terminal";
import { GrpcNetwork, localAddressOf } from "@ordomq/transport";
import type { Logger } from "pino";

const CONNECT_TIMEOUT_MS = 2000;
const DEADLINE_MS = 10_000;

export async function runNameServer(config: NameServerConfig, log: Logger, version: string): Promise<void> {
  const stopping = stopRequested();
  // The HTTP interface can delete topics and consumer groups' progress, which are stored on the brokers. It uses an
  // admin client that finds the brokers through this name server, and that authenticates as a node.
  const server = await startNameServer(config, log, version, (dialOptions) => {
    const withAdmin = async (use: (admin: Admin) => Promise<unknown>): Promise<unknown> => {
      const client = await Client.open(
        { nameServers: [localAddressOf(config.tcp)], connectTimeoutMs: CONNECT_TIMEOUT_MS },
        { clock: systemClock, random: systemRandomness, network: new GrpcNetwork(dialOptions) },
      );
      return use(client.admin).finally(() => client.close());
    };
    return {
      deleteTopic: (topic) => withAdmin((admin) => admin.deleteTopic({ topic, deadlineMs: DEADLINE_MS })),
      deleteProgress: (topic, group) =>
        withAdmin((admin) => admin.deleteGroup({ topic, group, deadlineMs: DEADLINE_MS })),
    };
  });
  notifyParentReady();
  log.info({ reason: await stopping }, "stopping");
  await server.stop();
  log.info("stopped");
}
