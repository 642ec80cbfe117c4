/** `ordo dev` runs a name server, a three-node broker group and the console on loopback until it is told to stop. */
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { type RunningConsole, startConsole } from "@ordomq/console";
import { LocalCluster } from "@ordomq/local-cluster";
import { printLine, printNote, stopRequested } from "@ordomq/terminal";
import { ListenError } from "@ordomq/transport";
import { ORDO_PATH } from "../package-info.js";
import { DEFAULT_CONSOLE_PORT } from "./default-ports.js";
import { withClient } from "./with-client.js";

export interface DevOptions {
  readonly dir?: string;
  readonly port: number;
  readonly consolePort?: number;
}

export async function dev({ dir, port, consolePort }: DevOptions): Promise<void> {
  const stopping = stopRequested();
  const directory = dir === undefined ? await mkdtemp(join(tmpdir(), "ordo-dev-")) : resolve(dir);
  const cluster = await LocalCluster.prepare({
    directory,
    brokerName: "dev",
    nameServerPorts: [port],
    // The nodes stop together, so their clients have no other node to move to.
    settings: { slaveReadEnable: true, shutdownDrainMs: 0 },
    vipPorts: true,
    ordoPath: ORDO_PATH,
  });
  const address = cluster.nameServerAddresses.join(";");
  let web: RunningConsole | undefined;
  let running = true;
  try {
    await cluster.start();
    const leader = await withClient({ namesrvAddr: cluster.nameServerAddresses }, (client) => cluster.leader(client));
    web = await consoleOf(cluster, consolePort ?? (port === 0 ? 0 : undefined));
    printLine(`Name server  ${address}`);
    printLine(`Console      ${web.url}`);
    for (const broker of cluster.brokers)
      printLine(`Broker ${broker.name}    pid ${broker.pid}${broker === leader ? " (leader)" : ""}`);
    printLine(`Files        ${directory}${dir === undefined ? " (removed on exit; --dir keeps them)" : ""}`);
    printLine();
    printLine(`  echo hello | ordo produce -n ${address} -t greetings`);
    printLine(`  ordo consume -n ${address} -t greetings -g me --from first`);
    printLine();
    printLine("Ready. Ctrl-C stops it.");
    for (const server of [...cluster.nameServers, ...cluster.brokers]) {
      const command = cluster.brokers.includes(server) ? "broker" : "namesrv";
      void server.exit.then(
        () =>
          running && printLine(`${server.name} has stopped. To bring it back: ordo ${command} -c ${server.confPath}`),
      );
    }
    await stopping;
  } finally {
    running = false;
    await web?.stop();
    await cluster.stop("SIGTERM");
    if (dir === undefined) await rm(directory, { recursive: true, force: true });
  }
}

const logToStderr = (_details: object, message: string): void => printNote(`console: ${message}`);

/** Starts the console. Without an explicit port, it tries the default one and then any free one. */
function consoleOf(
  { nameServerAddresses: nameServers }: LocalCluster,
  port: number | undefined,
): Promise<RunningConsole> {
  const start = (at: number): Promise<RunningConsole> =>
    startConsole(
      {
        endpoint: { host: "127.0.0.1", port: at },
        certificate: null,
        cluster: { nameServers },
        publicHosts: [],
        allowRemote: false,
      },
      { info: () => {}, warn: logToStderr, error: logToStderr },
    );
  return start(port ?? DEFAULT_CONSOLE_PORT).catch((error: unknown) =>
    port === undefined && error instanceof ListenError ? start(0) : Promise.reject(error),
  );
}
