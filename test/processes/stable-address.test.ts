/** Runs deploy/haproxy/haproxy.cfg in front of real brokers that have TLS and access control. */
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect as connectTcp, createServer } from "node:net";
import { join } from "node:path";
import { connect as connectTls } from "node:tls";
import { freePort } from "@ordomq/local-cluster";
import { connectOverSocket, REQUEST, RequestBudget, RESPONSE, sign } from "@ordomq/rocketmq";
import { systemClock } from "@ordomq/runtime";
import { expect } from "chai";
import { cleanups, failureOf, scratchDirectory, until } from "../support/basics.js";
import { deployFile } from "../support/deployments.js";
import { launch, startCluster } from "../support/processes.js";
import { accessSettings, authority, confValue, keysOf, logOf } from "../support/secrets.js";
import { needs } from "../support/tools.js";

const SEND = { producerGroup: "sellers", topic: "orders", queueId: 0, sysFlag: 0, bornTimestamp: 1, flag: 0 };
const portOf = (server, key = "listenPort") => Number(confValue(server, key));

describe("classic clients of a secured broker group (long)", () => {
  const atEnd = cleanups(after);
  let cluster, ca, haproxy, stablePort;

  function dial(port, { tls = true } = {}) {
    const tcp = connectTcp(port, "127.0.0.1");
    const socket = tls ? connectTls({ socket: tcp, host: "127.0.0.1", ca: ca.cert }) : tcp;
    const connection = connectOverSocket(socket, {
      clock: systemClock,
      budget: new RequestBudget(),
      tcp,
      onRequest: async () => null,
      onViolation: (problem) => expect.fail(problem),
    });
    atEnd(() => void socket.destroy());
    const call = (code, fields, { account = "root", body }: { account?; body? } = {}) => {
      const request = { code, fields, body };
      return connection.call(account ? sign(request, account, keysOf(account).secretKey) : request, 30_000);
    };
    const send = (options = {}) => call(REQUEST.sendMessage, SEND, { body: Buffer.from("a"), ...options });
    return { call, send, connection };
  }

  /** HAProxy's log names the node that it has connected a client to. */
  async function dialStable() {
    const before = haproxy.stdout.length;
    const client = dial(stablePort);
    expect(await client.send()).to.include({ code: RESPONSE.success });
    const [, name] = await until("it is logged", () => /connected to (n\d)/.exec(haproxy.stdout.slice(before)));
    return { ...client, node: cluster.brokers.find((each) => each.name === name) };
  }

  const states = () =>
    cluster.brokers.map(({ name }) => haproxy.stdout.match(new RegExp(`/${name} is \\w+`, "g"))?.at(-1));
  const untilIs = (node, state) =>
    until(`${node.name} is ${state}`, () => states().includes(`/${node.name} is ${state}`));

  before(async function () {
    const [program, directory] = [needs(this, "haproxy"), scratchDirectory(atEnd)];
    needs(this, "openssl");
    ca = authority(directory, "ca");
    const { certPath, keyPath } = ca.issue("node");
    const secured = {
      ...accessSettings(directory, { root: { admin: true }, reader: {} }),
      "tls.server.mode": "enforcing",
      "tls.server.certPath": certPath,
      "tls.server.keyPath": keyPath,
      "tls.server.trustCertPath": ca.certPath,
    };
    stablePort = await freePort(true);
    const started = await startCluster(atEnd, {
      vipPorts: true,
      settings: { ...secured, stableAddress: `127.0.0.1:${stablePort}` },
      nameServerSettings: secured,
      credentials: { ...keysOf("root"), tls: { ca: ca.cert } },
    });
    ({ cluster } = started);
    await started.client.admin.createTopic({ topic: "orders", queues: 1 });
    await started.client.close();
    const path = join(directory, "haproxy.cfg");
    const text = deployFile("haproxy/haproxy.cfg")
      .replaceAll(/192\.0\.2\.20:(\d+)/g, (_all, port) => `127.0.0.1:${stablePort + Number(port) - 10_911}`)
      .replaceAll(/192\.0\.2\.1(\d):10911 port 10912/g, (_all, i) => {
        const port = portOf(cluster.brokers[i]);
        return `127.0.0.1:${port} port ${port + 1}`;
      })
      .replace("/etc/ordomq/secrets/ca.pem", ca.certPath)
      .replace(/maxconn \d+/, "maxconn 100")
      .replace(
        "defaults\n",
        'defaults\n log stdout format raw daemon\n option logasap\n log-format "connected to %s"\n',
      );
    writeFileSync(path, text);
    haproxy = launch(atEnd, program, ["-db", "-f", path]);
    await until("HAProxy listens", () => {
      expect(haproxy.child.exitCode, haproxy.stderr).to.equal(null);
      return dial(stablePort)
        .send()
        .then(
          ({ code }) => code === RESPONSE.success,
          () => false,
        );
    });
  });

  it("get the stable address from the name server, with an account and TLS", async () => {
    const port = portOf(cluster.nameServers[0]);
    const [{ call }, fields] = [dial(port), { topic: "orders" }];
    const route = await call(REQUEST.getRouteInfoByTopic, fields, { account: "reader" });
    expect(JSON.parse(route.body).brokerDatas[0].brokerAddrs).to.deep.equal({ 0: `127.0.0.1:${stablePort}` });
    for (const refused of [
      call(REQUEST.getRouteInfoByTopic, fields, { account: null }),
      call(REQUEST.getRouteInfoByTopic, fields, { account: "stranger" }),
      call(REQUEST.wipeWritePermOfBroker, { brokerName: "shop" }, { account: "reader" }),
      call(REQUEST.deleteTopicInNameServer, fields, { account: "reader" }),
      dial(port, { tls: false }).call(REQUEST.getRouteInfoByTopic, fields),
    ])
      expect(await refused).to.include({ code: RESPONSE.noPermission });
    expect(await call(REQUEST.addWritePermOfBroker, { brokerName: "shop" })).to.include({ code: RESPONSE.success });
  });

  it("are served on the VIP ports under the same rules", async () => {
    for (const port of [portOf(cluster.brokers[0], "vipPort"), stablePort - 2]) {
      expect(await dial(port).send()).to.include({ code: RESPONSE.success });
      expect(await dial(port).send({ account: null })).to.include({ code: RESPONSE.noPermission });
      expect(await dial(port, { tls: false }).send()).to.include({ code: RESPONSE.noPermission });
    }
  });

  it("lose their connection when their node freezes, and go on through another", async () => {
    const { node, connection } = await dialStable();
    node.signal("SIGSTOP");
    await until("the connection has ended", () => connection.closed);
    expect((await dialStable()).node).not.to.equal(node);
    node.signal("SIGCONT");
    await untilIs(node, "UP");
  });

  it("lose their connection when their node is killed, and go on through another", async () => {
    const { node, connection } = await dialStable();
    await node.stop("SIGKILL");
    await until("the connection has ended", () => connection.closed);
    expect((await dialStable()).node).not.to.equal(node);
    await untilIs(node, "DOWN");
    const squatter = createServer().listen(portOf(node, "vipPort"), "127.0.0.1");
    await once(squatter, "listening");
    const failure = await failureOf(node.start()).finally(() => squatter.close());
    expect(failure.message).to.contain("(vipPort): the port is already in use");
    await node.start();
    await untilIs(node, "UP");
  });

  it("stay with a stopping node while new ones go elsewhere, until a second signal ends its wait", async () => {
    const { node, send, connection } = await dialStable();
    node.signal("SIGTERM");
    await untilIs(node, "stopping");
    expect(await send()).to.include({ code: RESPONSE.success });
    expect(logOf(node)).to.contain("waiting for RocketMQ's classic clients");
    expect(await node.stop("SIGTERM")).to.equal(0);
    await until("the connection has ended", () => connection.closed);
    expect((await dialStable()).node).not.to.equal(node);
  });
});
