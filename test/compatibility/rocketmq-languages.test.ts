/** Makes raw gRPC calls with the headers and habits of RocketMQ's client for each language, with access control on. */
/** Each test sends what the named client's source sends, and expects what that client can read. */
import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { Client as GrpcClient, credentials, Metadata, status as grpcStatus } from "@grpc/grpc-js";
import { expect } from "chai";
import {
  Code,
  MessageType,
  MessagingServiceService,
  Permission,
} from "../../packages/frontends/src/rocketmq-grpc/schema.js";
import { cleanups, failureOf, scratchDirectory, until } from "../support/basics.js";
import { startCluster } from "../support/processes.js";
import {
  addressOf,
  messagesIn,
  named,
  rawClient,
  rawMessage,
  rawReceive,
  rawSettings,
  RocketMq,
  signed,
  textsOf,
} from "../support/rocketmq.js";
import { accessSettings, accountsText, authority, keysOf, replaceFiles } from "../support/secrets.js";

const ACCOUNTS = {
  root: { admin: true },
  app: { defaultTopicPerm: "PUB|SUB", defaultGroupPerm: "PUB|SUB", groupPerms: ["private=DENY"] },
};

describe("RocketMQ's clients in each language, with access control", () => {
  const atEnd = cleanups(after);
  let cluster, admin, access, ca, endpoint;

  before(async () => {
    const directory = scratchDirectory(atEnd);
    ca = authority(directory, "ca");
    const { certPath, keyPath } = ca.issue("node");
    access = accessSettings(directory, { ...ACCOUNTS, leaver: ACCOUNTS.app });
    const tls = { "tls.server.mode": "permissive", "tls.server.certPath": certPath, "tls.server.keyPath": keyPath };
    const settings = { ...access, ...tls, "tls.server.trustCertPath": ca.certPath, transactionTimeOut: 100 };
    let client;
    ({ cluster, client } = await startCluster(atEnd, {
      settings,
      nameServerSettings: settings,
      credentials: keysOf("root"),
    }));
    admin = client.admin;
    const leader = await cluster.leader(client);
    endpoint = addressOf(cluster.brokers.find((server) => server !== leader));
    for (const topic of ["orders", "retried", "steps", "deals", "wages"])
      await admin.createTopic({ topic, queues: 1, order: "strict" });
  });

  const headersOf = (language) => ({ "x-mq-language": language, "x-mq-client-id": language, ...signed("app") });
  const speaking = (language, headers = {}, trusted?) =>
    rawClient(atEnd, endpoint, { ...headersOf(language), ...headers }, trusted);

  it("Go's retry, which has every header twice, is accepted and stored once", async () => {
    const first = { ...headersOf("GO"), "x-mq-namespace": "" };
    const second = { ...first, ...signed("app", undefined, new Date(Date.now() + 3000)) };
    const doubled = Object.keys(first).filter((name) => name.startsWith("x-mq-"));
    const both = Object.fromEntries(doubled.map((name) => [name, [first[name], second[name]]]));
    const request = { messages: [rawMessage("retried", "once")] };
    for (const headers of [first, { ...first, ...both }])
      expect((await speaking("GO", headers)("sendMessage", request)).status.code).to.equal(Code.OK);
    expect(textsOf(await admin.readMessages({ topic: "retried", queueId: 0, offset: 0 }))).to.eql(["once"]);
  });

  it("Go's simple consumer, which hides a refused ack, gets one message of a key at a time", async () => {
    const fifo = { messageGroup: "order-1", messageType: MessageType.FIFO };
    await speaking("GO")("sendMessage", {
      messages: ["paid", "shipped"].map((body) => rawMessage("steps", body, fifo)),
    });
    const receive = async (language) =>
      textsOf(messagesIn(await speaking(language)("receiveMessage", rawReceive(language, "steps"))));
    expect([await receive("GO"), await receive("JAVA")]).to.eql([["paid"], ["paid", "shipped"]]);
  });

  it("each producer and consumer gets the kind of backoff that it reads", async () => {
    const policyOf = async (language, group) =>
      (await speaking(language)("telemetry", rawSettings(group))).command.value.backoffPolicy;
    for (const language of ["JAVA", "DOTNET", "GO", "PYTHON"])
      expect((await policyOf(language, null)).strategy.$case, language).to.equal("exponentialBackoff");
    expect((await policyOf("CPP", null)).strategy.$case).to.equal("customizedBackoff");
    for (const language of ["PYTHON", "CPP", "GO", "JAVA", "DOTNET", "RUST"]) {
      const { maxAttempts, strategy } = await policyOf(language, "billing");
      const seconds = strategy.value.next.map((delay) => delay.seconds);
      expect([maxAttempts, seconds.length, ...seconds.slice(0, 3), seconds.at(-1)]).to.eql([17, 16, 10, 30, 60, 7200]);
    }
  });

  it("Java's telemetry stream, whose deadline is 60 years away, gets its settings", async () => {
    const { path, requestSerialize, responseDeserialize } = MessagingServiceService.telemetry;
    const session = connectHttp2(`http://${endpoint}`);
    atEnd(() => session.destroy());
    const grpc = { ":method": "POST", ":path": path, "content-type": "application/grpc", te: "trailers" };
    const stream = session.request({ ...grpc, "grpc-timeout": "31535999M", ...headersOf("JAVA") });
    const settings = requestSerialize(rawSettings("billing"));
    const prefix = Buffer.alloc(5);
    prefix.writeUInt32BE(settings.length, 1);
    stream.write(Buffer.concat([prefix, settings]));
    const [headers] = await once(stream, "response");
    expect(headers["grpc-message"]).to.equal(undefined);
    const [frame] = await once(stream, "data");
    expect(responseDeserialize(frame.subarray(5)).command.$case).to.equal("settings");
    stream.end();
    const [trailers] = await once(stream.resume(), "trailers");
    expect(trailers["grpc-status"]).to.equal("0");
  });

  it("a refused start ends Go's and Java's stream with the cause, and lets Python's go on to its calls", async () => {
    const badFilter = [{ topic: named("orders"), expression: { type: 2, expression: "n >" } }];
    for (const [settings, headers, code, words] of [
      [rawSettings("a b"), {}, grpcStatus.INVALID_ARGUMENT, '"a b"'],
      [rawSettings("billing", badFilter), {}, grpcStatus.INVALID_ARGUMENT, `${Code.ILLEGAL_FILTER_EXPRESSION}`],
      [rawSettings("private"), {}, grpcStatus.PERMISSION_DENIED, "no SUB permission"],
      [rawSettings(null), signed("app", "wrong"), grpcStatus.UNAUTHENTICATED, "secret key is wrong"],
    ]) {
      for (const language of ["GO", "JAVA", "PYTHON"]) {
        const { error, replies } = await speaking(language, headers)("telemetry", settings);
        expect(error.code, language).to.equal(code);
        expect(error.details).to.contain(words);
        const starts = replies.some(({ status, command }) => status.code === Code.OK && command?.$case === "settings");
        expect(starts, language).to.equal(language === "PYTHON");
      }
    }
    const [{ content }] = await speaking("PYTHON")("receiveMessage", rawReceive("private", "orders"));
    expect(content.value.code).to.equal(Code.FORBIDDEN);
  });

  it("Node's start fails with FORBIDDEN for a wrong key or secret, and it learns nothing of the cluster", async () => {
    const rocket = new RocketMq(atEnd, endpoint);
    const right = { accessKey: "app", accessSecret: keysOf("app").secretKey };
    for (const wrong of [{ accessKey: "ghost" }, { accessSecret: "wrong" }]) {
      const options = { sessionCredentials: { ...right, ...wrong } };
      for (const start of [
        () => rocket.simple("billing", "orders", options),
        () => rocket.producer("absent", options),
      ]) {
        const { message, cause } = await failureOf(start());
        expect(cause.code).to.equal(Code.FORBIDDEN);
        expect(message).to.match(/error=ForbiddenException: .+ the secret key is wrong/);
      }
    }
    const lazy = await rocket.producer(undefined, { sessionCredentials: { ...right, accessSecret: "wrong" } });
    expect((await failureOf(lazy.say("x", { topic: "orders" }))).code).to.equal(Code.FORBIDDEN);
    const ask = speaking("HTTP", signed("ghost"));
    const routes = await Promise.all(["orders", "absent"].map((name) => ask("queryRoute", { topic: named(name) })));
    for (const { messageQueues } of routes)
      expect(messageQueues.map(({ broker }) => broker)).to.eql([{ name: "", id: 0, endpoints: undefined }]);
  });

  it("Python is asked about a transaction on a stream that it has opened again without settings", async () => {
    const half = rawMessage("deals", "orphan", { messageType: MessageType.TRANSACTION });
    await speaking("PYTHON")("sendMessage", { messages: [half] });
    const client = new GrpcClient(endpoint, credentials.createInsecure());
    atEnd(() => client.close());
    const { path, requestSerialize, responseDeserialize } = MessagingServiceService.telemetry;
    const metadata = Metadata.fromHttp2Headers(headersOf("PYTHON"));
    const stream = client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize, metadata);
    const commands = [];
    stream.on("data", ({ command }) => commands.push(command));
    await until("a check has come", () => commands.length > 0);
    stream.end();
    expect(commands[0].value.transactionId).to.equal(half.systemProperties.messageId);
  });

  it("Python's push consumer is not told that a handle has expired, which would keep the message in its cache", async () => {
    const ack = async (language, receiptHandle) => {
      const request = { group: named("billing"), topic: named("orders"), entries: [{ messageId: "", receiptHandle }] };
      return (await speaking(language)("ackMessage", request)).status.code;
    };
    await speaking("GO")("sendMessage", { messages: [rawMessage("orders", "open")] });
    expect(await ack("PYTHON", "1:0:0:rabc:shop")).to.equal(Code.OK);
    expect(await ack("PYTHON", "1:0:0:fabc:shop")).to.equal(Code.INVALID_RECEIPT_HANDLE);
    expect(await ack("GO", "1:0:0:rabc:shop")).to.equal(Code.INVALID_RECEIPT_HANDLE);
    expect(textsOf(messagesIn(await speaking("GO")("receiveMessage", rawReceive("billing", "orders"))))).to.eql([
      "open",
    ]);
  });

  it("a poll that waits while its account is removed gets no message, and uses no attempt", async () => {
    const request = rawReceive("payroll", "wages");
    const waiting = speaking("JAVA", signed("leaver"))("receiveMessage", request);
    await until("it waits", () =>
      admin.consumerProgress({ group: "payroll" }).then(
        ({ length }) => length > 0,
        () => false,
      ),
    );
    await replaceFiles(cluster, { [access.aclFile]: accountsText(ACCOUNTS) });
    await speaking("JAVA")("sendMessage", { messages: [rawMessage("wages", "secret")] });
    expect((await waiting).map(({ content }) => content.value.code)).to.eql([Code.UNAUTHORIZED]);
    const [{ systemProperties }] = messagesIn(await speaking("JAVA")("receiveMessage", request));
    expect(systemProperties.deliveryAttempt).to.equal(1);
  });

  it("C#, and Python with TLS, get one address to a queue, and none of a member that has died", async () => {
    const those = [speaking("DOTNET"), speaking("PYTHON", {}, ca.cert)];
    const addressesOf = (queues) =>
      queues.map(({ broker }) => broker.endpoints.addresses.map(({ host, port }) => `${host}:${port}`).join());
    const inUse = async (ask) => {
      const { messageQueues } = await ask("queryRoute", { topic: named("orders") });
      return addressesOf(messageQueues.filter(({ permission }) => permission === Permission.READ_WRITE));
    };
    const others = cluster.brokers.filter((server) => addressOf(server) !== endpoint);
    for (const ask of those) expect(await inUse(ask)).to.have.members(others.map(addressOf));
    await others[0].stop("SIGKILL");
    for (const ask of those) {
      await until("the route has the survivor alone", async () => (await inUse(ask)).join() === addressOf(others[1]));
      const { assignments } = await ask("queryAssignment", { topic: named("orders"), group: named("billing") });
      expect(addressesOf(assignments.map(({ messageQueue }) => messageQueue)).join()).to.be.oneOf([
        endpoint,
        addressOf(others[1]),
      ]);
    }
  });
});
