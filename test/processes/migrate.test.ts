import { once } from "node:events";
import { createServer } from "node:tls";
import { connectOverSocket, RequestBudget } from "@ordomq/rocketmq";
import { systemClock } from "@ordomq/runtime";
import { expect } from "chai";
import { until, cleanups } from "../support/basics.js";
import { expectOneError, launchOrdo, startCluster } from "../support/processes.js";
import { RocketMqSource } from "../support/rocketmq-source.js";
import { authority } from "../support/secrets.js";

describe("the command ordo migrate", () => {
  const defer = cleanups();

  async function listen(source, { cert, key }) {
    const server = createServer({ cert, key }, (socket) => {
      const onRequest = async (request) => source.answer(address, request);
      connectOverSocket(socket, { clock: systemClock, budget: new RequestBudget(), onRequest, onViolation() {} });
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    defer(() => void server.close());
    const address = `127.0.0.1:${server.address().port}`;
    return address;
  }

  it("copies over TLS with signatures, resumes after kill -9, and prints the comparison (long)", async () => {
    const { client, directory, n } = await startCluster(defer, { nodes: 1 });
    const ca = authority(directory, "rocketmq-ca");
    const certificate = ca.issue("rocketmq");
    const source = Object.assign(new RocketMqSource(Date.now, () => 1), { secretKey: "the-secret" });
    const broker = source.addBroker("broker-a", [await listen(source, certificate)]);
    const flags = ["migrate", ...n, "--source", await listen(source, certificate), "--source-access-key", "reader"];
    const start = (secret, ...more) =>
      launchOrdo(defer, [...flags, ...more], { env: { ORDO_SOURCE_SECRET_KEY: secret } });
    const trust = ["--source-tls-ca", ca.certPath];
    broker.addTopic("orders", 1, { order: true });
    const bodies = Array.from({ length: 3000 }, (_, i) => `order ${i}`);
    for (const body of bodies) broker.send("orders", 0, body);
    broker.commit("billing", "orders", 2990);

    const [untrusted, denied] = [start("the-secret", "--source-tls"), start("wrong", ...trust)];
    const killed = start("the-secret", ...trust);
    const stored = async () => (await client.admin.topicStatus({ topic: "orders" }).catch(() => []))[0]?.maxOffset;
    await until("a batch is copied", stored);
    killed.child.kill("SIGKILL");
    expectOneError(await untrusted.done, "certificate");
    expectOneError(await denied.done, "Check signature failed");

    broker.config.brokerPermission = 4;
    const { stdout, stderr, code } = await start("the-secret", ...trust, "--cut-over", "--closed-for", "100ms").done;
    expect(stdout, stderr).to.contain("orders: strict, 3,000 messages, 1 queue of broker-a to shop");
    expect(stdout).to.match(/orders: RocketMQ (3,000 messages, checksum \w{8}); OrdoMQ \1\n/);
    expect(code).to.equal(0);
    const copied = [];
    for await (const { body } of client.readTopic({ topic: "orders", follow: false })) copied.push(body.toString());
    expect(copied).to.eql(bodies);
    expect(source.changes).to.eql([]);
  });
});
