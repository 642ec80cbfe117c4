/** Calls the HTTP probes of real servers. */
import { until } from "./basics.js";
import { confValue } from "./secrets.js";

export const httpAddressOf = (server) => `127.0.0.1:${confValue(server, "httpPort")}`;

/** The status is 0 while nothing listens. */
export async function get(address, path) {
  try {
    const response = await fetch(`http://${address}${path}`, { headers: { connection: "close" } });
    return { status: response.status, text: (await response.text()).trim() };
  } catch {
    return { status: 0, text: "" };
  }
}

export function allReady(addresses) {
  return until(`${addresses.join(", ")} are ready`, async () => {
    const answers = await Promise.all(addresses.map((address) => get(address, "/readyz")));
    return answers.every(({ status }) => status === 200);
  });
}
