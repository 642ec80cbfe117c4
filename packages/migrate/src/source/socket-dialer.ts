/** Opens remoting connections to RocketMQ's servers over TCP or TLS. */
import { connect, isIP } from "node:net";
import { checkServerIdentity, connect as connectTls, type PeerCertificate } from "node:tls";
import { LIMITS, OrdoError } from "@ordomq/protocol";
import { connectOverSocket, RequestBudget } from "@ordomq/rocketmq";
import type { Clock } from "@ordomq/runtime";
import { parseAddress, type TlsDialOptions } from "@ordomq/transport";
import type { Dialer } from "./source-cluster.js";

const CONNECT_TIMEOUT_MS = 5000;

export function socketDialer(clock: Clock, tls: TlsDialOptions | null): Dialer {
  return (address) =>
    new Promise((resolve, reject) => {
      const { host, port } = parseAddress(address);
      const name = tls?.serverName ?? host;
      const tcp = connect({ host, port, noDelay: true });
      const socket =
        tls === null
          ? tcp
          : connectTls({
              socket: tcp,
              secureContext: tls.context,
              ...(isIP(name) === 0 ? { servername: name } : {}),
              checkServerIdentity: (_: string, peer: PeerCertificate) => checkServerIdentity(name, peer),
            });
      const fail = (problem: string): void => {
        timer.cancel();
        socket.destroy();
        tcp.destroy();
        // A certificate that is refused once will be refused again.
        const code = "authorizationError" in socket && socket.authorizationError ? "UNAUTHENTICATED" : "UNAVAILABLE";
        reject(new OrdoError(code, `cannot connect to RocketMQ at ${address}: ${problem}`));
      };
      const timer = clock.after(CONNECT_TIMEOUT_MS, () => fail(`no answer in ${CONNECT_TIMEOUT_MS} ms`));
      for (const each of new Set([tcp, socket])) each.on("error", (error: Error) => fail(error.message));
      socket.once(tls === null ? "connect" : "secureConnect", () => {
        timer.cancel();
        resolve(
          connectOverSocket(socket, {
            clock,
            tcp,
            budget: new RequestBudget(),
            maxFrameBytes: LIMITS.frameBytes,
            onRequest: () => Promise.resolve(null),
            onViolation: () => {},
          }),
        );
      });
    });
}
