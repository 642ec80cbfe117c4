/**
 * This program is a consumer of `ordo chaos`. It runs as a separate process so that the nemesis can kill and pause it,
 * and it writes its history events to standard output.
 */
import { writeFileSync } from "node:fs";
import { systemClock, systemRandomness } from "@ordomq/runtime";
import { notifyParentReady, stopRequested } from "@ordomq/terminal";
import { GrpcNetwork } from "@ordomq/transport";
import { recorder } from "../history/events.js";
import { startReceiver } from "../workloads/receiver.js";
import { loadLibrary } from "../workloads/rocketmq/library.js";
import { startFifoReceiver } from "../workloads/rocketmq/receiver.js";
import { preciseNowMs } from "./run-clock.js";

/** If the path of RocketMQ's client is given, the addresses are its access points. Otherwise they are name servers. */
const [name = "", originMs, libraryPath = "", home = "", ...addresses] = process.argv.slice(2);

void stopRequested().then(() => process.exit(0));
// Ends a line that a killed predecessor left unfinished.
writeFileSync(1, "\n");
notifyParentReady();
// Each event is written before the handler returns, and so before its message can be acknowledged.
const record = recorder(
  () => preciseNowMs() - Number(originMs),
  (event) => writeFileSync(1, `${JSON.stringify(event)}\n`),
);
const consumer = `${name}.${process.pid}`;
if (libraryPath === "") {
  const environment = { clock: systemClock, random: systemRandomness, network: new GrpcNetwork() };
  await startReceiver(consumer, addresses, environment, record);
} else await startFifoReceiver(consumer, loadLibrary(libraryPath, home), addresses, record);
