/**
 * This module picks loopback ports for local clusters and tests, so that concurrent processes never get the same one.
 */
import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";
import { CliError } from "@ordomq/terminal";

/**
 * The range lies below the ephemeral ports, because an outgoing connection could otherwise take a killed node's port.
 */
const RANGE = { from: 15_000, to: 30_000 } as const;
const MAX_TRIES = 1000;

/**
 * Returns a loopback port that was free just now and that no running process has reserved. The next port is free too,
 * since a broker uses it for HTTP. With `withVipPort`, so is the port two below.
 */
export async function freePort(withVipPort: boolean = false): Promise<number> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const port = 2 * randomInt(RANGE.from / 2, RANGE.to / 2);
    if ((await takePair(port)) && (!withVipPort || (await takePair(port - 2)))) return port;
  }
  throw new CliError(`no loopback port from ${RANGE.from} to ${RANGE.to} is free`);
}

async function takePair(port: number): Promise<boolean> {
  return (await reservePort(port)) && (await isFree(port)) && isFree(port + 1);
}

/**
 * Reserves a TCP port by binding the UDP port of the same number until this process ends. Other processes then skip the
 * port even while its node is down.
 */
async function reservePort(port: number): Promise<boolean> {
  const socket = createSocket("udp4").bind(port, "127.0.0.1").unref();
  if ((await once(socket, "listening").catch(() => null)) !== null) return true;
  socket.close();
  return false;
}

async function isFree(port: number): Promise<boolean> {
  const probe = createServer().listen(port, "127.0.0.1");
  if ((await once(probe, "listening").catch(() => null)) === null) return false;
  await once(probe.close(), "close");
  return true;
}
