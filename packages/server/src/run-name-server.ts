/** This module runs a name server as the main job of a process, until a signal stops it. */
import { type Admin, Client } from "@ordomq/client";
import { nameServerRemoting, serveRemoting } from "@ordomq/frontends";
import { type NameServerConfig, startNameServer } from "@ordomq/namesrv";
import { systemClock, systemRandomness } from "@ordomq/runtime";
import { notifyParentReady, stopRequested } from "@ordomq/terminal";
import { type DialOptions, GrpcNetwork, localAddressOf } from "@ordomq/transport";
import type { Logger } from "pino";

const CONNECT_TIMEOUT_MS = 2000;
const DEADLINE_MS = 10_000;

export async function runNameServer(config: NameServerConfig, log: Logger, version: string): Promise<void> {
  const stopping = stopRequested();
  // A name server stores nothing, so it makes changes on the brokers. It uses an admin client
  // that finds the brokers through this name server, and that authenticates as a node.
  const withAdmin = async (dialOptions: DialOptions, use: (admin: Admin) => Promise<unknown>): Promise<unknown> => {
    const client = await Client.open(
      { nameServers: [localAddressOf(config.tcp)], connectTimeoutMs: CONNECT_TIMEOUT_MS },
      { clock: systemClock, random: systemRandomness, network: new GrpcNetwork(dialOptions) },
    );
    return use(client.admin).finally(() => client.close());
  };
  const server = await startNameServer(config, log, version, {
    createBrokerAdmin: (dialOptions) => ({
      deleteTopic: (topic) => withAdmin(dialOptions, (admin) => admin.deleteTopic({ topic, deadlineMs: DEADLINE_MS })),
      deleteProgress: (topic, group) =>
        withAdmin(dialOptions, (admin) => admin.deleteGroup({ topic, group, deadlineMs: DEADLINE_MS })),
    }),
    createFrontEnd: ({ table, port, authorizer, dialOptions }) => {
      const setWritable = (brokerName: string, writable: boolean): Promise<unknown> =>
        withAdmin(dialOptions, (admin) =>
          admin[writable ? "addWritePerm" : "wipeWritePerm"]({ brokerNames: [brokerName], deadlineMs: DEADLINE_MS }),
        );
      const remoting = nameServerRemoting({ table, clock: systemClock, log, setWritable });
      serveRemoting(remoting, [port], { authorizer, clock: systemClock, log });
      return remoting;
    },
  });
  notifyParentReady();
  log.info({ reason: await stopping }, "stopping");
  await server.stop();
  log.info("stopped");
}
