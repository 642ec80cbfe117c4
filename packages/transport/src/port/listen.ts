/** This module opens a listening socket, and explains a failure in an operator's terms. */
import { once } from "node:events";
import type { Server } from "node:net";
import { messageOf } from "@ordomq/protocol";
import { type Endpoint, formatAddress } from "../address.js";

const LISTEN_PROBLEMS: Readonly<Record<string, string>> = {
  EADDRINUSE: "the port is already in use",
  EACCES: "this user may not use the port",
  EADDRNOTAVAIL: "bindAddress is not an address of this machine",
  ENOTFOUND: "bindAddress does not resolve",
};

/** A port could not be opened. The message is written for the operator. */
export class ListenError extends Error {
  override readonly name = "ListenError";
}

/** `setting` is the conf key or flag with which the operator chose the port. */
export async function listen(server: Server, endpoint: Endpoint, setting: string): Promise<void> {
  try {
    await once(server.listen(endpoint), "listening");
  } catch (cause) {
    const code = cause instanceof Error && "code" in cause ? String(cause.code) : "";
    const problem = LISTEN_PROBLEMS[code] ?? messageOf(cause);
    throw new ListenError(`cannot listen on ${formatAddress(endpoint)} (${setting}): ${problem}`, { cause });
  }
  // A failed accept, as when file descriptors run out, loses only that connection.
  server.on("error", () => {});
}
