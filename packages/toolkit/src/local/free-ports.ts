import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";
import { CliError } from "../terminal.js";

/** Below the ports that systems give to outgoing connections, one of which could take a killed node's port. */
const RANGE = { from: 15_000, to: 30_000 } as const;
const MAX_TRIES = 1000;

/**
 * A loopback port that was free just now, and that no running process has been given before. So is the one after it,
 * which a broker takes for HTTP.
 */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const port = 2 * randomInt(RANGE.from / 2, RANGE.to / 2);
    if ((await claim(port)) && (await isFree(port)) && (await isFree(port + 1))) return port;
  }
  throw new CliError(`no loopback port from ${RANGE.from} to ${RANGE.to} is free`);
}

/** Holds the UDP port of that number until this process ends, so that no other takes the port of a node that is down. */
async function claim(port: number): Promise<boolean> {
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
