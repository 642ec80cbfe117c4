/** `ordo secure` sets up TLS and access control for a cluster, and prints what it wrote and what to do next. */
import { isAbsolute } from "node:path";
import { loadSecure, type SecureOptions } from "@ordomq/server";
import { printLine, printNote } from "@ordomq/terminal";
import { isHost } from "@ordomq/transport";

export async function secure(paths: readonly string[], options: SecureOptions): Promise<void> {
  const { secureCluster } = await loadSecure();
  const { serversFolder, operatorFolder, hosts, validTo, changed, adminVariables } = await secureCluster(
    paths,
    options,
    {
      created: (path) => printLine(`Made     ${path}`),
      changed: (path) => printLine(`Changed  ${path}`),
      warn: (message) => printNote(`warning: ${message}`),
    },
  );
  printLine(
    `The certificate is valid until ${validTo.toISOString().slice(0, 10)}, for ${hosts.filter(isHost).join(", ")}.`,
  );
  printLine(changed ? `Copy ${serversFolder} to every server, for its user alone.` : `${serversFolder} is up to date.`);
  printLine(`Keep ${operatorFolder} off the servers, and give clients its ca.pem.`);
  printLine(`To work as the admin: . ${isAbsolute(adminVariables) ? "" : "./"}${adminVariables}`);
}
