import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { CliError } from "../terminal.js";

/** Below the ports that systems give to outgoing connections, one of which could take a killed node's port. */
const RANGE = { from: 15_000, to: 30_000 } as const;
const MAX_TRIES = 1000;

const handedOut = new Set<number>();

/** A loopback port that was free just now, and that this process has not been given before. */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const port = randomInt(RANGE.from, RANGE.to);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    const probe = createServer().listen(port, "127.0.0.1");
    if (await once(probe, "listening").catch(() => null)) {
      await once(probe.close(), "close");
      return port;
    }
  }
  throw new CliError(`no loopback port from ${RANGE.from} to ${RANGE.to} is free`);
}
