/** Maps the servers of a deployment onto this machine, so that a test can run them as plain processes. */
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "@ordomq/local-cluster";
import { expect } from "chai";
import { scratchDirectory } from "./basics.js";

const LOOPBACK = "127.0.0.1";

/**
 * The servers of a deployment, with each host's ports as free loopback ones, each volume as a temporary folder, and a
 * copy each of the secrets in `secretsDir`.
 */
export async function onLoopback(defer, servers, secretsDir) {
  const ports = new Map();
  const portOf = (host, port) => {
    const machine = servers.find(({ hosts }) => hosts.includes(host))?.hosts[0];
    if (machine === undefined) throw new Error(`the platform would not resolve ${host}`);
    if (!ports.has(`${machine}:${port}`)) ports.set(`${machine}:${port}`, spare.pop());
    return ports.get(`${machine}:${port}`);
  };
  const spare = [];
  while (spare.length < 3 * servers.length) spare.push(await freePort());

  return servers.map(({ hosts, args, env, conf, volume, secrets, probes }) => {
    const cwd = scratchDirectory(defer);
    cpSync(secretsDir, join(cwd, secrets), { recursive: true });
    /** `key` is a conf key, a variable or a flag. */
    const move = (key, value) => {
      if (/ip1$/i.test(key)) return expect(hosts).to.include(value) && LOOPBACK;
      if (/port$/i.test(key)) return `${portOf(hosts[0], value)}`;
      if (value === "0.0.0.0") return LOOPBACK;
      if (value === conf?.path || value.startsWith(secrets)) return join(cwd, value);
      if (value.startsWith("/")) {
        expect(value, "a path that outlasts the server").to.match(new RegExp(`^${volume}/`));
        return join(cwd, value);
      }
      return value.replaceAll(
        /(n\d-)?([\w.-]+):(\d+)/g,
        (_all, id, host, port) => `${id ?? ""}${LOOPBACK}:${portOf(host === LOOPBACK ? hosts[0] : host, port)}`,
      );
    };
    const moveArgs = (list) => list.map((arg, i) => move(list[i - 1] ?? "", arg));
    if (conf)
      writeFileSync(
        join(cwd, conf.path),
        conf.text.replaceAll(/^(\w+)=(.*)/gm, (_all, key, value) => `${key}=${move(key, value)}`),
      );
    return {
      cwd,
      args: moveArgs(args),
      env: Object.fromEntries(Object.entries(env).map(([key, value]) => [key, move(key, value)])),
      probes: probes.map((probe) => (Array.isArray(probe) ? moveArgs(probe) : move("", probe))),
      addressOf: (port) => move("", `${LOOPBACK}:${port}`),
    };
  });
}
