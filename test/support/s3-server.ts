/** Runs SeaweedFS, a real S3 server, on loopback. */
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CreateBucketCommand, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { freePort } from "@ordomq/local-cluster";
import { scratchDirectory, until } from "./basics.js";
import { launch } from "./processes.js";

export const REGION = "eu-west-1";
export const ACCOUNTS = {
  broker: { accessKeyId: "broker", secretAccessKey: "the-secret-of-the-broker" },
  reader: { accessKeyId: "reader", secretAccessKey: "the-secret-of-the-reader" },
  admin: { accessKeyId: "admin", secretAccessKey: "the-secret-of-the-admin" },
};
const ACTIONS = { broker: ["Read", "Write", "List"], reader: ["Read"], admin: ["Admin"] };

/**
 * Until the deferred actions run, this process and its children have these credentials, or none. They have no other
 * AWS settings, and never ask a metadata service.
 */
export function useAccount(defer, account = null) {
  const awsVariables = () => Object.entries(process.env).filter(([name]) => name.startsWith("AWS_"));
  const replace = (variables) => {
    for (const [name] of awsVariables()) delete process.env[name];
    Object.assign(process.env, variables);
  };
  const before = Object.fromEntries(awsVariables());
  defer(() => replace(before));
  replace({
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true",
    AWS_CONFIG_FILE: "/dev/null",
    AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
    ...(account && { AWS_ACCESS_KEY_ID: account.accessKeyId, AWS_SECRET_ACCESS_KEY: account.secretAccessKey }),
  });
}

/**
 * Starts a server with the bucket "history". `kill` and `restart` act on its S3 gateway, which is a process of its own,
 * because the storage behind it takes no writes for 15 s after a restart.
 */
export async function startS3Server(defer, weed) {
  const directory = scratchDirectory(defer);
  const identities = Object.entries(ACCOUNTS).map(([name, { accessKeyId, secretAccessKey }]) => ({
    name,
    credentials: [{ accessKey: accessKeyId, secretKey: secretAccessKey }],
    actions: ACTIONS[name],
  }));
  writeFileSync(join(directory, "s3.json"), JSON.stringify({ identities }));
  const ports = { master: await freePort(), volume: await freePort(), filer: await freePort(), s3: await freePort() };
  // No flag moves these sockets, and a killed server leaves them behind.
  for (const [part, port] of Object.entries(ports))
    defer(() => rmSync(`/tmp/seaweedfs-${part}-grpc-${port + 1}.sock`, { force: true }));
  const portsOf = (part, prefix = `${part}.`) => ({
    [`${prefix}port`]: ports[part],
    [`${prefix}port.grpc`]: ports[part] + 1,
  });
  const run = (command, flags) => {
    const args = Object.entries({ "ip.bind": "127.0.0.1", ...flags }).map(([name, value]) => `-${name}=${value}`);
    // A new master makes its first volume at once, and any further one only after 15 s.
    const env = { PATH: process.env.PATH, HOME: directory, WEED_MASTER_VOLUME_GROWTH_COPY_1: "1" };
    return launch(defer, weed, [command, ...args], { cwd: directory, env });
  };
  const storage = run("server", {
    dir: directory,
    ip: "127.0.0.1",
    ...portsOf("master"),
    "master.telemetry": false,
    "master.peers": "none",
    ...portsOf("volume"),
    "volume.minFreeSpace": 0,
    filer: true,
    ...portsOf("filer"),
    "filer.localSocket": join(directory, "filer.sock"),
  });

  const endpoint = `http://127.0.0.1:${ports.s3}`;
  const admin = new S3Client({
    endpoint,
    region: REGION,
    credentials: ACCOUNTS.admin,
    forcePathStyle: true,
    maxAttempts: 1,
  });
  defer(() => admin.destroy());
  const succeeds = (command) =>
    admin.send(command).then(
      () => true,
      ({ name }) => name.startsWith("BucketAlready"),
    );
  let gateway;
  const restart = async () => {
    gateway = run("s3", {
      ...portsOf("s3", ""),
      "port.iceberg": 0,
      filer: `127.0.0.1:${ports.filer}.${ports.filer + 1}`,
      config: join(directory, "s3.json"),
      localSocket: join(directory, "s3.sock"),
    });
    await until("the S3 server stores objects", async () => {
      for (const { child, stderr } of [storage, gateway])
        if (child.exitCode !== null) throw new Error(`the S3 server has ended: ${stderr.slice(-2000)}`);
      const Bucket = "history";
      return (
        (await succeeds(new CreateBucketCommand({ Bucket }))) &&
        succeeds(new PutObjectCommand({ Bucket, Key: "ready", Body: "yes" }))
      );
    });
  };
  await restart();
  return {
    endpoint,
    restart,
    signal: (signal) => gateway.child.kill(signal),
    kill: () => (gateway.child.kill("SIGKILL"), gateway.done),
  };
}
