import type { NameServerConfig } from "@ordomq/namesrv";
import { z } from "zod";
import { parseConf } from "./conf-file.js";
import { host, port } from "./values.js";

export const DEFAULT_NAME_SERVER_PORT = 9876;
export const DEFAULT_NAME_SERVER = `127.0.0.1:${DEFAULT_NAME_SERVER_PORT}`;

const schema = z.object({ listenPort: port.default(DEFAULT_NAME_SERVER_PORT), bindAddress: host.default("0.0.0.0") });

export function parseNameServerConf(path: string, text: string): { config: NameServerConfig; warnings: string[] } {
  const { values, warnings } = parseConf(path, text, { schema, inert: ["httpPort"] });
  return { config: values, warnings };
}
