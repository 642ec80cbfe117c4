/** Tests `ordo secure`, which makes the certificates and secrets of a cluster. */
import { X509Certificate } from "node:crypto";
import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { mock } from "node:test";
import { parseAccounts, Security } from "@ordomq/auth";
import { connect } from "@ordomq/client";
import { parseBrokerConf, readConfText } from "@ordomq/conf";
import { LocalCluster } from "@ordomq/local-cluster";
import { expect } from "chai";
import { secure } from "../../packages/cli/src/commands/secure.js";
import { cleanups, failureOf, scratchDirectory, until } from "../support/basics.js";
import { startRealLoad } from "../support/load.js";
import { allReady, httpAddressOf } from "../support/monitoring.js";
import { launch, launchOrdo, ORDO, ROOT, startCluster } from "../support/processes.js";
import { adminOf, serversOf } from "../support/secrets.js";

const DAY_MS = 86_400_000;
const BROKER = "brokerName=a\nbrokerIP1=192.0.2.1\nnamesrvAddr=ns.example:9876;[2001:db8::1]:9876\n";

/** The command, in this process. It returns what it printed. */
async function run(paths, options = {}) {
  const writes = [process.stdout, process.stderr].map((stream) => mock.method(stream, "write", () => true));
  try {
    await secure(paths, options);
    return writes.flatMap((write) => write.mock.calls.map((call) => call.arguments[0])).join("");
  } finally {
    for (const write of writes) write.mock.restore();
  }
}

describe("ordo secure", () => {
  const defer = cleanups();
  const folderWith = (files = {}) => {
    const directory = scratchDirectory(defer);
    const at = (name) => join(directory, name);
    for (const [name, text] of Object.entries({ "b.conf": BROKER, "namesrv.conf": "listenPort=9876", ...files })) {
      mkdirSync(join(at(name), ".."), { recursive: true });
      writeFileSync(at(name), text, { mode: 0o600 });
    }
    const names = () => readdirSync(directory, { recursive: true }).filter((name) => statSync(at(name)).isFile());
    return {
      directory,
      at,
      confs: [at("b.conf"), at("namesrv.conf")],
      contents: () => Object.fromEntries(names().map((name) => [name, readFileSync(at(name), "latin1")])),
      certificate: () => new X509Certificate(readFileSync(at("secrets/node.pem"))),
      config: async (name = "b.conf") => parseBrokerConf(at(name), await readConfText(at(name))).config,
    };
  };
  const changed = (before, after) => Object.keys(after).filter((name) => before[name] !== after[name]);
  const travel = (days) => {
    mock.timers.enable({ apis: ["Date", "setInterval"], now: Date.now() + days * DAY_MS });
    defer(() => mock.timers.reset());
  };

  it("certifies every host of the files, keeps each secret to its owner, and changes nothing a second time", async () => {
    const { at, confs, contents, certificate, config } = folderWith();
    const printed = await run(confs, { host: ["LB.example."] });
    expect(certificate().subjectAltName.split(", ")).to.have.members([
      ...["192.0.2.1", "2001:DB8:0:0:0:0:0:1", "127.0.0.1", "0:0:0:0:0:0:0:1"].map((ip) => `IP Address:${ip}`),
      ...["ns.example", "lb.example", "localhost"].map((name) => `DNS:${name}`),
    ]);
    const { security } = await config();
    expect(security.aclFile).to.equal(at("secrets/plain_acl.yml"));
    expect(security.tls).to.include({ enforced: true, enforcedForNodes: true });
    const made = contents();
    for (const name of ["secrets", "operator-secrets", ...Object.keys(made)])
      expect(statSync(at(name)).mode & 0o077, name).to.equal(0);
    expect(Object.keys(made).filter((name) => made[name].includes("PRIVATE KEY"))).to.have.members([
      "secrets/node.key",
      "operator-secrets/authority.pem",
    ]);
    expect(printed).to.not.match(/[\da-f]{32}|warning/);
    expect(await run(confs)).to.contain("up to date");
    expect(contents()).to.deep.equal(made);
  });

  it("adds a node's host under the same authority, and keeps the file readable by whoever could read it", async () => {
    const { at, confs, contents, certificate } = folderWith({ "new.conf": "brokerIP1=192.0.2.2" });
    await run(confs);
    chmodSync(at("secrets/node.pem"), 0o640);
    const before = contents();
    await run([at("new.conf")]);
    expect(changed(before, contents())).to.have.members(["new.conf", "secrets/node.pem"]);
    for (const ip of ["192.0.2.1", "192.0.2.2", "2001:db8::1"]) expect(certificate().checkIP(ip)).to.equal(ip);
    expect(certificate().verify(new X509Certificate(before["secrets/ca.pem"]).publicKey)).to.equal(true);
    expect(statSync(at("secrets/node.pem")).mode & 0o777).to.equal(0o640);
  });

  it("names each list of a group's addresses that RocketMQ's Python client may be given", async () => {
    const members = ["192.0.2.2", "192.0.2.10"].map((ip, i) => [
      `${i}.conf`,
      `brokerName=a\nbrokerIP1=${ip}\nadvertisedPort=1`,
    ]);
    const { at, contents, certificate } = folderWith({
      ...Object.fromEntries(members),
      "2.conf": "brokerName=b\nbrokerIP1=192.0.2.3",
    });
    const confs = ["b.conf", "0.conf", "1.conf", "2.conf"].map(at);
    await run(confs);
    expect(
      [...certificate().subjectAltName.matchAll(/DNS:"(.*?)"/g)].map(([, list]) => JSON.parse(`"${list}"`)),
    ).to.have.members([
      "192.0.2.10:1,192.0.2.1:10911,192.0.2.2:1",
      "192.0.2.10:1,192.0.2.1:10911",
      "192.0.2.10:1,192.0.2.2:1",
      "192.0.2.1:10911,192.0.2.2:1",
    ]);
    const made = contents();
    await run(confs);
    expect(contents()).to.deep.equal(made);
  });

  it("renews the certificate when asked or in its last year, and a server warns daily in its last month", async () => {
    const { directory, confs, contents, certificate, config } = folderWith();
    await run(confs);
    const first = contents();
    await run([], { dir: directory, renew: true });
    expect(changed(first, contents())).to.deep.equal(["secrets/node.pem"]);

    travel(5 * 365 - 31.5);
    const warnings = [];
    const log = { info() {}, error() {}, warn: (_, message) => warnings.push(message) };
    const server = await Security.open((await config()).security, [], log);
    defer(() => server.close());
    mock.timers.tick(DAY_MS);
    expect(warnings).to.deep.equal([]);
    mock.timers.tick(DAY_MS);
    expect(warnings.join()).to.contain("node.pem expires on");
    await run(confs);
    expect(Date.parse(certificate().validTo) - Date.now()).to.be.above(4 * 365 * DAY_MS);
  });

  it("adds an admin to accounts that have none, and keeps them and their comments", async () => {
    const accounts = "# The shop's.\naccounts:\n  - accessKey: shop\n    secretKey: 00123456789012\n";
    const { at, confs, contents } = folderWith({ "secrets/plain_acl.yml": accounts });
    chmodSync(at("secrets/plain_acl.yml"), 0o644);
    expect(await run(confs)).to.contain("plain_acl.yml holds a secret, and its mode lets every user read it");
    const text = contents()["secrets/plain_acl.yml"];
    expect(text.startsWith(accounts)).to.equal(true);
    expect(parseAccounts("", text).value.get("admin").admin).to.equal(true);
  });

  it("adds its lines to a conf however that was saved, and rewrites none of it", async () => {
    const open = `aclEnable=false\n${BROKER}`;
    for (const bytes of [
      Buffer.from(open.trimEnd()),
      Buffer.from(open.replaceAll("\n", "\r\n")),
      Buffer.from(`${open}rocketmqHome=D:\\`),
      Buffer.from(`\uFEFF${open}`, "utf16le"),
      Buffer.from(`\uFEFF${open}`, "utf16le").swap16(),
      Buffer.concat([Buffer.from(open), Buffer.from("2320c5e4d6c3", "hex")]),
    ]) {
      const { at, confs, config } = folderWith({ "b.conf": bytes });
      await run(confs);
      expect(readFileSync(at("b.conf")).subarray(0, bytes.length)).to.deep.equal(bytes);
      expect((await config()).security.aclFile).to.equal(at("secrets/plain_acl.yml"));
    }
  });

  it("does not close a cluster that --permissive has left open", async () => {
    const { at, config } = folderWith({ "b.conf": `${BROKER}aclEnable=false` });
    await run([at("b.conf")], { permissive: true });
    expect(await run([at("b.conf")])).to.contain("is open until it sets aclEnable=true");
    expect((await config()).security).to.nested.include({ aclFile: null, "tls.enforced": false });
  });

  for (const [words, files, options] of [
    ["sets tls.server.certPath, which would override", { "namesrv.conf": "tls.server.certPath=/a.pem" }],
    ["sets aclFile", { "namesrv.conf": "aclFile=/a.yml" }],
    ["plain_acl.yml would go unused", { "plain_acl.yml": "accounts: []" }],
    ["is not the conf file of a broker", { "namesrv.conf": "accounts:\n  - accessKey: shop" }],
    ["namesrv.conf is empty", { "namesrv.conf": "" }],
    ["listenPort is", { "namesrv.conf": "listenPort=x" }],
    ["joins a cluster that has its secrets already", { "b.conf": "dLegerJoin=true\naclEnable=true\nsecretsDir=s" }],
    ["choose the folder with --dir", { "b.conf": "secretsDir=a", "namesrv.conf": "secretsDir=b" }],
    ["--permissive is for a cluster that runs with aclEnable=false", {}, { permissive: true }],
  ] as const) {
    it(`writes nothing where it says "${words}"`, async () => {
      const { confs, contents } = folderWith(files);
      const before = contents();
      expect((await failureOf(run(confs, options))).message).to.contain(words);
      expect(contents()).to.deep.equal(before);
    });
  }

  for (const [name, text, words] of [
    ["operator-secrets", null, "their authority"],
    ["secrets", null, "cluster.secret is missing; copy it back"],
    ["secrets/plain_acl.yml", null, "plain_acl.yml is missing; copy it back"],
    ["operator-secrets/authority.pem", "", "authority.pem is corrupt"],
    ["secrets/node.key", "", "node.key is corrupt"],
    ["secrets/ca.pem", "", "does not hold the authority"],
  ]) {
    it(`makes nothing that running servers would not know, once ${name} is lost`, async () => {
      const { at, confs, contents } = folderWith();
      await run(confs);
      if (text === null) rmSync(at(name), { recursive: true });
      else writeFileSync(at(name), text);
      const before = contents();
      expect((await failureOf(run(confs))).message).to.contain(words);
      expect(contents()).to.deep.equal(before);
    });
  }

  it("is what ordo check asks for, of an open conf and of a host that the certificate lacks (long)", async () => {
    const { directory, at, confs } = folderWith();
    const check = () => launchOrdo(defer, ["check", ...confs], { cwd: directory }).done;
    const open = await check();
    expect(open.stdout).to.match(/error: .*b.conf:2: brokerIP1 .*"ordo secure".*aclEnable=false/);
    expect(open.code).to.equal(1);
    await run(confs);
    expect((await check()).stdout).to.match(/OK, with 0 warnings.\n$/);
    writeFileSync(at("b.conf"), "brokerIP1=192.0.2.9", { flag: "a" });
    expect((await check()).stdout).to.contain('does not name 192.0.2.9; run "ordo secure"');
  });

  it("gives servers that serve the admin, wherever their folder is copied to, and nobody else", async () => {
    const directory = join(scratchDirectory(defer), "it's $here");
    const cluster = await LocalCluster.prepare({ directory, brokerName: "shop", nodes: 1, ordoPath: ORDO });
    defer(() => cluster.stop("SIGKILL"));
    const elsewhere = scratchDirectory(defer);
    cpSync(directory, elsewhere, { recursive: true });
    await run(["broker-n0.conf", "namesrv-0.conf"].map((name) => join(elsewhere, name)));
    cpSync(elsewhere, directory, { recursive: true });
    rmSync(join(directory, "operator-secrets/admin.env"));
    await run([], { dir: directory });
    rmSync(elsewhere, { recursive: true });
    await cluster.start();

    const { tls, ...keys } = adminOf(directory);
    const nameServers = cluster.nameServerAddresses;
    expect(await failureOf(connect({ nameServers, tls }))).to.include({ code: "UNAUTHENTICATED" });
    expect((await failureOf(connect({ nameServers, ...keys }))).message).to.contain("TLS");
    const client = await connect({ nameServers, tls, ...keys });
    defer(() => client.close());
    await cluster.leader(client);
    const line = `. ./operator-secrets/admin.env && "$0" "$1" admin clusterList -n ${nameServers[0]}`;
    const { stdout, stderr } = await launch(defer, "sh", ["-c", line, process.execPath, ORDO], { cwd: directory }).done;
    expect(stdout, stderr).to.contain("leader");
  });

  it("secures a running group in the manual's steps, with no failed send (long)", async () => {
    const open = { aclEnable: false };
    const { cluster, directory } = await startCluster(defer, { settings: open, nameServerSettings: open });
    const servers = serversOf(cluster);
    const manual = readFileSync(join(ROOT, "docs/security.md"), "utf8").split("### On a running cluster")[1];
    const linesOf = (step) =>
      new RegExp(`^${step}\\. .*`, "m")
        .exec(manual)[0]
        .split(". If")[0]
        .match(/[\w.]+=\w+/g);
    const roll = async (lines, ready) => {
      for (const server of servers) {
        writeFileSync(server.confPath, `${lines.join("\n")}\n`, { flag: "a" });
        await server.stop("SIGTERM");
        await server.start();
        await ready();
      }
    };
    await run(
      servers.map(({ confPath }) => confPath),
      { permissive: true },
    );
    await roll([], () => allReady(servers.map(httpAddressOf)));
    const client = await connect({ nameServers: cluster.nameServerAddresses, ...adminOf(directory) });
    defer(() => client.close());
    await client.admin.createTopic({ topic: "orders", queues: 2, order: "strict" });
    const load = await startRealLoad(defer, client);
    const healthy = async () => {
      const [status] = await client.admin.raftStatus().catch(() => []);
      return status?.members.every(({ reachable, role }) => reachable && role !== "learner");
    };
    for (const step of [3, 4])
      await roll(linesOf(step), () => until("the broker group is healthy", healthy).then(load.progresses));
    await load.finish();
    const refusal = await failureOf(connect({ nameServers: cluster.nameServerAddresses }));
    expect(refusal.message).to.contain("TLS");
  });
});
