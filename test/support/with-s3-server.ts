/** Runs `ordo` with the given arguments, and with `--bucket` and credentials for an S3 server that lasts as long. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { ORDO } from "./processes.js";
import { ACCOUNTS, REGION, startS3Server, useAccount } from "./s3-server.js";

const actions = [];
const defer = (action) => void actions.unshift(action);
try {
  useAccount(defer, ACCOUNTS.broker);
  const { endpoint } = await startS3Server(defer, "weed");
  const args = [ORDO, ...process.argv.slice(2), "--bucket", `${endpoint}/history`];
  const child = spawn(process.execPath, args, { stdio: "inherit", env: { ...process.env, AWS_REGION: REGION } });
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.kill(signal));
  const [code] = await once(child, "exit");
  process.exitCode = code ?? 1;
} finally {
  for (const action of actions) await action();
}
