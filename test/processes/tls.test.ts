/** Tests TLS on every port of real servers. */
import { once } from "node:events";
import { appendFileSync, writeFileSync } from "node:fs";
import { request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import { join } from "node:path";
import { connect as dialTls } from "node:tls";
import { connect, dialOptionsOf } from "@ordomq/client";
import { BrokerDefinition, NameServerDefinition, PeerDefinition, PeerHello, Registration } from "@ordomq/protocol";
import { GrpcNetwork } from "@ordomq/transport";
import { expect } from "chai";
import { cleanups, failureOf, scratchDirectory, until } from "../support/basics.js";
import { expectOneError, launch, launchOrdo, ROOT, startCluster } from "../support/processes.js";
import { addressOf, portOf } from "../support/rocketmq.js";
import { accessSettings, authority, confValue, keysOf, logOf, replaceFiles, serversOf } from "../support/secrets.js";

const PASSWORD = "the-password-of-the-key";

function tlsSettings(mode, ca, { certPath, keyPath }) {
  return {
    "tls.server.mode": mode,
    "tls.server.certPath": certPath,
    "tls.server.keyPath": keyPath,
    "tls.server.trustCertPath": ca.certPath,
  };
}

async function ask(request, server, options) {
  const [response] = await once(
    request({ host: "127.0.0.1", port: confValue(server, "httpPort"), agent: false, ...options }).end(),
    "response",
  );
  return { status: response.statusCode, text: (await response.toArray()).join("") };
}

describe("TLS", () => {
  const defer = cleanups();
  const callWith = (tls, address, method, request = {}) => {
    const network = new GrpcNetwork(dialOptionsOf({ tls }));
    defer(() => network.close());
    if (!method.requestStream) return network.call(address, method, request, 30_000);
    return new Promise((onMessage, onClose) => network.open(address, method, { onMessage, onClose }).send(request));
  };

  describe("that is enforced", () => {
    const atEnd = cleanups(after);
    let cluster, client, n, ca, otherCa, own, tls;

    before(async () => {
      const directory = scratchDirectory(atEnd);
      [ca, otherCa] = ["ca", "other-ca"].map((name) => authority(directory, name));
      own = ca.issue("node", { password: PASSWORD });
      tls = { ca: ca.cert };
      const settings = { ...tlsSettings("enforcing", ca, own), "tls.server.keyPassword": PASSWORD };
      ({ cluster, client, n } = await startCluster(atEnd, {
        settings,
        nameServerSettings: settings,
        credentials: { tls },
      }));
    });

    it("tells a caller why it is not served", async () => {
      const problem = async (options) =>
        (await failureOf(callWith(options, addressOf(cluster.brokers[0]), BrokerDefinition.methods.getStatus))).message;
      expect(await problem(false)).to.equal("this port serves TLS only, and the caller speaks plaintext");
      expect(await problem({ ca: otherCa.cert })).to.contain("not from a trusted authority");
      expect(await problem(true)).to.contain("not from a trusted authority");
      expect(await problem({ ...tls, serverName: "other.example" })).to.contain("is for another host");
      expect((await failureOf(connect({ nameServers: "127.0.0.1:1", tls: { ca: ca.certPath } }))).message).to.contain(
        "must be PEM text",
      );
    });

    it("takes a peer or a registration only with a certificate of its own authority", async () => {
      const peer = /n0-([^;]+)/.exec(confValue(cluster.brokers[0], "dLegerPeers").replaceAll("\\", ""))[1];
      const calls = [
        [peer, PeerDefinition.methods.introduce, PeerHello],
        [peer, PeerDefinition.methods.listen, PeerHello],
        [cluster.nameServerAddresses[0], NameServerDefinition.methods.register, Registration],
      ];
      const [foreign, trusted] = [otherCa.issue("foreign"), ca.issue("trusted")].map(({ cert, key }) => ({
        ...tls,
        cert,
        key,
      }));
      for (const [address, method, type] of calls) {
        const codeWith = async (options) =>
          (await failureOf(callWith(options, address, method, type.decode(new Uint8Array())))).code;
        for (const options of [false, tls, foreign]) expect(await codeWith(options)).to.equal("UNAUTHENTICATED");
        expect(await codeWith(trusted), method.name).to.equal("UNSUPPORTED_VERSION");
      }
    });

    it("covers HTTP, and the name server's own calls", async () => {
      const [server] = cluster.nameServers;
      await client.admin.createTopic({ topic: "doomed" });
      expect(
        await ask(httpsRequest, server, { ...tls, path: "/topic/delete?topic=doomed", method: "POST" }),
      ).to.deep.equal({ status: 200, text: "" });
      const plain = await ask(httpRequest, server, { path: "/topics" });
      expect(plain.status).to.equal(403);
      expect(plain.text).to.contain("TLS only");
    });

    it("serves the commands, and RocketMQ's client (long)", async () => {
      await client.admin.createTopic({ topic: "rockets", queues: 1 });
      const program = `
        const { Producer } = require("rocketmq-client-nodejs");
        const producer = new Producer({ endpoints: process.argv[1], namespace: "", sslEnabled: true, topic: "rockets" });
        producer.startup().then(() => producer.send({ topic: "rockets", body: Buffer.from("encrypted") })).then(() => process.exit());`;
      const env = { ...process.env, GRPC_DEFAULT_SSL_ROOTS_FILE_PATH: ca.certPath, HOME: scratchDirectory(defer) };
      const sent = await launch(
        defer,
        process.execPath,
        ["--input-type=commonjs", "-e", program, addressOf(cluster.brokers[0])],
        { env, cwd: ROOT },
      ).done;
      expect(sent.code, sent.stderr).to.equal(0);
      const consumer = launchOrdo(defer, [
        "consume",
        ...n,
        "--tls-ca",
        ca.certPath,
        "-t",
        "rockets",
        "-g",
        "g",
        "--from",
        "first",
      ]);
      await until("it arrives", () => consumer.stdout.includes("encrypted"));
    });

    it("takes new certificates without a restart, and keeps the old while the new do not fit", async () => {
      const shown = async (server) => {
        const socket = dialTls({ ...tls, host: "127.0.0.1", port: portOf(server) });
        await once(socket, "secureConnect");
        defer(() => socket.destroy());
        return socket.getPeerCertificate().subject.CN;
      };
      const renewed = ca.issue("renewed", { password: PASSWORD });
      await replaceFiles(cluster, { [own.certPath]: renewed.cert }, "is not the key of");
      for (const server of serversOf(cluster)) expect(await shown(server)).to.equal("node");
      await replaceFiles(cluster, { [own.keyPath]: renewed.key });
      for (const server of serversOf(cluster)) expect(await shown(server)).to.equal("renewed");

      const producer = client.producer();
      await producer.send({ topic: "orders", body: "before" });
      await (await cluster.leader(client)).stop("SIGKILL");
      await producer.send({ topic: "orders", body: "after" });
    });

    it("never shows the key's password", async () => {
      const printed = await launchOrdo(defer, ["broker", "-c", cluster.brokers[0].confPath, "-p"]).done;
      const reported = JSON.stringify(await client.admin.getBrokerConfig({}));
      for (const text of [printed.stdout, reported]) expect(text).to.contain("tls.server.keyPath");
      for (const text of [printed.stdout, reported, ...serversOf(cluster).map(logOf)])
        expect(text).not.to.contain(PASSWORD);
    });

    it("names a file that keeps a server from starting", async () => {
      const path = join(scratchDirectory(defer), "namesrv.conf");
      for (const [changes, words] of [
        [{ "tls.server.keyPassword": "wrong" }, "tls.server.keyPassword does not decrypt it"],
        [{ "tls.server.keyPath": `${own.keyPath}.gone` }, "there is no such file"],
        [{ "tls.server.trustCertPath": own.keyPath }, "holds no certificate"],
      ]) {
        const keys = { bindAddress: "127.0.0.1", ...tlsSettings("enforcing", ca, own), ...changes };
        writeFileSync(
          path,
          Object.entries(keys)
            .map((pair) => pair.join("="))
            .join("\n"),
        );
        expectOneError(await launchOrdo(defer, ["namesrv", "-c", path]).done, words);
      }
    });
  });

  it("that is permissive shares a port with plaintext, and can ask clients for certificates", async () => {
    const ca = authority(scratchDirectory(defer), "ca");
    const settings = { ...tlsSettings("permissive", ca, ca.issue("node")), "tls.server.need.client.auth": "require" };
    const { cluster, client } = await startCluster(defer, { settings, nameServerSettings: settings, nodes: 1 });
    const { cert, key } = ca.issue("client");
    const nameServers = cluster.nameServerAddresses;
    const secure = await connect({ nameServers, tls: { ca: ca.cert, cert, key } });
    defer(() => secure.close());
    for (const [offset, each] of [client, secure].entries())
      expect(await each.producer().send({ topic: "orders", orderKey: "k", body: "x" })).to.include({ offset });
    expect((await failureOf(connect({ nameServers, tls: { ca: ca.cert } }))).message).to.contain(
      "needs a client certificate",
    );
  });

  it("is switched on with access control, node by node, while messages flow (long)", async () => {
    const directory = scratchDirectory(defer);
    const ca = authority(directory, "ca");
    const { aclEnable, ...files } = accessSettings(directory, { root: { admin: true } });
    const { cluster } = await startCluster(defer);
    const roll = async (settings, client, producer) => {
      const lines = Object.entries(settings).map((pair) => `${pair.join("=")}\n`);
      for (const server of serversOf(cluster)) {
        appendFileSync(server.confPath, lines.join(""));
        await server.stop("SIGTERM");
        await server.start();
        await until(
          "all are back",
          async () =>
            (await client.admin.clusterList()).filter(({ role }) => ["leader", "follower"].includes(role)).length === 3,
        );
        offsets.push((await producer.send({ topic: "orders", orderKey: "k", body: "x" })).offset);
      }
    };
    const clientWith = async (options) => {
      const client = await connect({ nameServers: cluster.nameServerAddresses, ...options });
      defer(() => client.close());
      return [client, client.producer()];
    };
    const offsets = [];
    await roll(
      { ...tlsSettings("permissive", ca, ca.issue("node")), ...files, aclEnable: false },
      ...(await clientWith({})),
    );
    const moved = await clientWith({ ...keysOf("root"), tls: { ca: ca.cert } });
    await roll({ "tls.enable": true, aclEnable }, ...moved);
    await roll({ "tls.server.mode": "enforcing" }, ...moved);
    expect(offsets).to.deep.equal(Array.from({ length: 12 }, (_, i) => i));
    expect((await failureOf(clientWith({ tls: { ca: ca.cert } }))).message).to.contain("no credentials");
  });
});
