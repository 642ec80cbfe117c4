/** Tests authentication and authorization of every RPC and HTTP route, on real processes. */
import { createHash, randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { Authorizer } from "@ordomq/auth";
import { connect } from "@ordomq/client";
import { GrpcNetwork, GrpcServer, SERVICES } from "@ordomq/transport";
import { expect } from "chai";
import { Code, MessagingServiceService } from "../../packages/frontends/src/rocketmq-grpc/schema.js";
import { httpInterface } from "../../packages/namesrv/src/http.js";
import * as protocol from "../../packages/protocol/src/index.js";
import { brokerHttpInterface } from "../../packages/server/src/http-interface.js";
import { cleanups, failureOf, scratchDirectory, until } from "../support/basics.js";
import { expectOneError, launchOrdo, startCluster } from "../support/processes.js";
import { addressOf, named, rawClient, rawMessage, rawReceive, RocketMq, signed, textsOf } from "../support/rocketmq.js";
import {
  accessSettings,
  accountsText,
  CLUSTER_SECRET,
  confValue,
  keysOf,
  logOf,
  replaceFiles,
  serversOf,
} from "../support/secrets.js";

const { BrokerDefinition, GateDefinition, NameServerDefinition, PeerDefinition, loginProof } = protocol;

const ACCOUNTS = {
  root: { admin: true },
  nobody: {},
  shop: { topicPerms: ["orders=PUB", "events=PUB", "fresh=PUB", "features=PUB"], groupPerms: ["sellers=PUB"] },
  billing: {
    defaultTopicPerm: "SUB",
    topicPerms: ["salaries=DENY", "%DLQ%billing=SUB"],
    groupPerms: ["billing=SUB", "rockets=SUB", "mirrors=SUB"],
  },
  // Each lacks one half of what consuming takes.
  topicsOnly: { defaultTopicPerm: "PUB|SUB" },
  groupsOnly: { defaultGroupPerm: "PUB|SUB", topicPerms: ["elsewhere=PUB"] },
  everything: { defaultTopicPerm: "PUB|SUB", defaultGroupPerm: "PUB|SUB" },
};
const loginOf = (accessKey, secret = keysOf(accessKey).secretKey) => ({ accessKey, secret, mutual: false });
const blank = (codec) => codec.decode(new Uint8Array());

describe("a group with access control", () => {
  const atEnd = cleanups(after);
  const defer = cleanups();
  let cluster, client, settings, leader, n;

  before(async () => {
    settings = accessSettings(scratchDirectory(atEnd), ACCOUNTS);
    ({ cluster, client, n } = await startCluster(atEnd, {
      settings: {
        ...settings,
        transactionTimeOut: 200,
        transactionCheckInterval: 100,
        transactionCheckMax: 10,
        slaveReadEnable: true,
      },
      nameServerSettings: settings,
      credentials: keysOf("root"),
    }));
    leader = await cluster.leader(client);
    for (const topic of ["orders", "events", "salaries", "walks"]) await client.admin.createTopic({ topic, queues: 1 });
  });

  const clientOf = async (accessKey) => {
    const other = await connect({ nameServers: cluster.nameServerAddresses, ...keysOf(accessKey) });
    defer(() => other.close());
    return other;
  };
  const networkOf = (login) => {
    const network = new GrpcNetwork({ tls: null, login });
    defer(() => network.close());
    return network;
  };
  const useAccounts = (changes) =>
    replaceFiles(cluster, { [settings.aclFile]: accountsText({ ...ACCOUNTS, ...changes }) });

  describe("every RPC", () => {
    const header = { protocolVersion: 1, brokerName: "shop" };
    const ANY_ACCOUNT = ["GetStatus", "GetCluster"];
    /** What an account that is no admin can be given. Any other method must refuse it. */
    const USERS = {
      topic: [
        "GetRoute",
        "GetTopic",
        "CreateTopic",
        "Produce",
        "Decide",
        "Read",
        "Find",
        "ReadKey",
        "Fetch",
        "FindOriginals",
        "CheckEmit",
      ],
      group: ["GetProgress", "GetGroup"],
      both: ["Consume", "AwaitTopic", "Borrow", "Settle", "Bury"],
    };
    const requestOf = ({ name, requestType }) => {
      const names = { header, topic: "walked", group: "walkers" };
      const empty = blank(requestType);
      if (name === "CreateTopic") return { ...empty, header, topic: { ...blank(protocol.Topic), name: "walked" } };
      if (name === "Consume") return { ...empty, hello: { ...blank(protocol.ConsumerHello), ...names } };
      if (name === "Produce")
        return {
          ...empty,
          batches: [{ ...blank(protocol.Batch), queue: { topic: "walked", queueMapId: "x", queueId: 0 } }],
        };
      return {
        ...empty,
        ...Object.fromEntries(
          Object.entries(names).filter(([key]) => key === "header" || typeof empty[key] === "string"),
        ),
      };
    };
    const addressFor = (service) => {
      if (service === NameServerDefinition) return cluster.nameServerAddresses[0];
      return service === PeerDefinition
        ? new RegExp(`${leader.name}-([^;]+)`).exec(confValue(leader, "dLegerPeers").replaceAll("\\", ""))[1]
        : addressOf(leader);
    };
    /** The code of each method's refusal, or "served". */
    const walk = async (login) => {
      const network = networkOf(login);
      const results = {};
      for (const service of SERVICES.filter((each) => each !== GateDefinition)) {
        for (const method of Object.values(service.methods)) {
          const [address, request] = [addressFor(service), requestOf(method)];
          const answer = method.requestStream
            ? new Promise((resolve) => {
                const onMessage = (reply) => resolve(reply.results?.[0]?.refusal);
                network.open(address, method, { onMessage, onClose: resolve }).send(request);
              })
            : network.call(address, method, request, 30_000).then(
                () => null,
                (error) => error,
              );
          const { code } = (await answer) ?? {};
          expect(code, method.name).not.to.be.oneOf(["UNAVAILABLE", "INTERNAL"]);
          results[method.name] = ["UNAUTHENTICATED", "PERMISSION_DENIED"].includes(code) ? code : "served";
        }
      }
      return results;
    };
    const having = (results, result) => Object.keys(results).filter((name) => results[name] === result);

    it("is in the list that this walks", () => {
      const defined = Object.values(protocol).filter((each) => each?.fullName?.startsWith("ordomq."));
      expect(SERVICES).to.have.members(defined);
    });

    for (const [what, login] of Object.entries({
      "no credentials": null,
      "a wrong secret key": loginOf("root", "wrong"),
      "an unknown access key": loginOf("ghost"),
      "a wrong cluster secret": loginOf("", keysOf("root").secretKey),
      "the cluster secret for an account": loginOf("root", CLUSTER_SECRET),
    })) {
      it(`refuses ${what}`, async () => {
        const results = await walk(login);
        expect(having(results, "UNAUTHENTICATED")).to.deep.equal(Object.keys(results)).and.have.length.above(30);
      });
    }

    for (const [accessKey, served] of Object.entries({
      nobody: [],
      topicsOnly: USERS.topic,
      groupsOnly: USERS.group,
      everything: Object.values(USERS).flat(),
    })) {
      it(`gives the account "${accessKey}" no more than its rights`, async () => {
        const results = await walk(loginOf(accessKey));
        expect(having(results, "served")).to.have.members([...ANY_ACCOUNT, ...served]);
        expect(having(results, "UNAUTHENTICATED")).to.deep.equal([]);
      });
    }

    it("lets not even an admin vote, follow the log, register or forward", async () => {
      defer(() => client.admin.addWritePerm({ brokerNames: ["shop"] }));
      const results = await walk(loginOf("root"));
      const betweenLeaders = [
        "PrepareTopic",
        "ExchangeTopic",
        "CheckFinished",
        "ForwardReset",
        "DescribeEmitTarget",
        "Forward",
      ];
      const forFrontEnds = "Heartbeat Leave WatchGroups CommitOffset Pull LockQueues UnlockQueues SendBack".split(" ");
      expect(having(results, "PERMISSION_DENIED")).to.have.members([
        "Introduce",
        "Listen",
        "ReadPeerArchive",
        "StageArchives",
        "ListRemotingProducers",
        "FindRemotingClient",
        "CallRemotingClient",
        "Register",
        ...betweenLeaders,
        ...forFrontEnds,
      ]);
      const hello = { ...blank(protocol.ProducerHello), header, forwards: true };
      const refusal = await new Promise((onClose) =>
        networkOf(loginOf("root"))
          .open(addressOf(leader), BrokerDefinition.methods.produce, { onMessage: onClose, onClose })
          .send({ ...blank(protocol.ProduceRequest), hello }),
      );
      expect(refusal.message).to.equal("account root is not a node of the cluster");
    });
  });

  describe("every RocketMQ call", () => {
    const NAMELESS = [
      "heartbeat",
      "notifyClientTermination",
      "pullMessage",
      "updateOffset",
      "getOffset",
      "queryOffset",
      "syncLiteSubscription",
    ];
    const walk = async (headers) => {
      const call = rawClient(defer, addressOf(cluster.brokers.find((server) => server !== leader)), headers);
      const [topic, group] = [named("walks"), named("walkers")];
      const subscription = { pubSub: { $case: "subscription", value: { group, subscriptions: [] } } };
      const results = {};
      for (const [name, { requestDeserialize }] of Object.entries(MessagingServiceService)) {
        const reply = await call(name, {
          ...requestDeserialize(Buffer.alloc(0)),
          ...rawReceive("walkers", "walks", { longPollingTimeout: { seconds: 0, nanos: 0 } }),
          topic,
          messages: [rawMessage("walks", "walked")],
          command: { $case: "settings", value: subscription },
        });
        results[name] = (reply.status ?? reply[0].content.value).code;
      }
      return results;
    };
    const served = (results) =>
      Object.keys(results).filter((name) => ![Code.FORBIDDEN, Code.UNAUTHORIZED].includes(results[name]));

    it("refuses no signature, a wrong one, an old one, and one by the cluster secret", async () => {
      const old = signed("root", undefined, new Date(Date.now() - 25 * 3_600_000));
      for (const headers of [{}, signed("root", "wrong"), signed("ghost"), signed("", CLUSTER_SECRET), old])
        expect(new Set(Object.values(await walk(headers)))).to.deep.equal(new Set([Code.UNAUTHORIZED]));
    });

    it("gives an account no more than its rights, on a node that forwards it too", async () => {
      expect(served(await walk(signed("nobody")))).to.have.members(NAMELESS);
      expect(served(await walk(signed("groupsOnly")))).to.have.members([...NAMELESS, "telemetry"]);
      expect(await client.admin.readMessages({ topic: "walks", queueId: 0, offset: 0 })).to.deep.equal([]);
      const sending = ["queryRoute", "sendMessage", "endTransaction", "recallMessage"];
      expect(served(await walk(signed("topicsOnly")))).to.have.members([...NAMELESS, ...sending]);
      expect(served(await walk(signed("everything")))).to.have.members(Object.keys(MessagingServiceService));
    });

    it("is signed by the real client as the RocketMQ front end expects (long)", async () => {
      const rocket = new RocketMq(defer, addressOf(cluster.brokers[0]));
      const as = (accessKey) => ({ sessionCredentials: { accessKey, accessSecret: keysOf(accessKey).secretKey } });
      await client.admin.createTopic({ topic: "rockets", queues: 1 });
      const consumer = await rocket.simple("rockets", "rockets", as("billing"));
      await consumer.receive(1, 10_000);
      await (await rocket.producer("rockets", as("everything"))).say("signed");
      expect(textsOf(await consumer.take(1))).to.deep.equal(["signed"]);
      const refusal = await failureOf((await rocket.producer("rockets", as("billing"))).say("no"));
      expect(refusal.message).to.contain('account billing has no PUB permission on topic "rockets"');
    });
  });

  describe("every HTTP route", () => {
    const authorizer = new Authorizer({ accounts: null, clusterSecrets: [], nodeRequirement: "nothing" }, null);
    const routesOf = (app) => app.routes.filter(({ method }) => method !== "ALL");
    const sites = () => [
      [cluster.nameServers[0], httpInterface({ authorizer })],
      [leader, brokerHttpInterface(authorizer)],
    ];
    const basic = (accessKey, secret = keysOf(accessKey).secretKey) => ({
      authorization: `Basic ${btoa(`${accessKey}:${secret}`)}`,
    });
    const urlOf = (server, path) => `http://127.0.0.1:${confValue(server, "httpPort")}${path}`;
    const walk = async (headers) => {
      const results = [];
      for (const [server, app] of sites()) {
        for (const { method, path } of routesOf(app)) {
          const response = await fetch(urlOf(server, path), { method, headers });
          await response.arrayBuffer();
          results.push({ method, path, status: response.status });
        }
      }
      return results;
    };
    const PROBES = ["/ping", "/healthz", "/readyz", "/servingz"];

    it("but the probes refuses no credentials and wrong ones", async () => {
      for (const headers of [
        {},
        basic("root", "wrong"),
        basic("", CLUSTER_SECRET),
        { authorization: "Digest username=root" },
      ]) {
        const results = await walk(headers);
        expect(results).to.have.length.above(10);
        expect([...new Set(results.filter(({ status }) => status !== 401).map(({ path }) => path))]).to.have.members(
          PROBES,
        );
      }
    });

    it("that changes anything needs an admin, and a request from no other site", async () => {
      const outsiders = [{ origin: "https://other.example" }, { origin: "null" }, { "sec-fetch-site": "same-site" }];
      for (const headers of [basic("everything"), ...outsiders.map((each) => ({ ...basic("root"), ...each }))])
        for (const { method, path, status } of await walk(headers))
          expect(status === 403, path).to.equal(method === "POST");
      for (const { path, status } of await walk(basic("root")))
        expect(status, path).to.be.oneOf(path === "/readyz" ? [200, 503] : [200, 400]);
    });

    it("takes a Digest answer once, and for its own request alone", async () => {
      await client.admin.createTopic({ topic: "doomed" });
      const path = "/topic/delete?topic=doomed";
      const post = (target, headers = {}) => fetch(urlOf(cluster.nameServers[0], target), { method: "POST", headers });
      const [, nonce] = /nonce="([^"]+)"/.exec((await post(path)).headers.get("www-authenticate"));
      const hash = (text) => createHash("sha256").update(text).digest("hex");
      const response = hash(
        `${hash(`root:OrdoMQ:${keysOf("root").secretKey}`)}:${nonce}:00000001:c:auth:${hash(`POST:${path}`)}`,
      );
      const headers = {
        authorization: `Digest username="root", nonce="${nonce}", uri="${path}", nc=00000001, cnonce="c", qop=auth, response="${response}"`,
      };
      expect((await post("/topic/delete?topic=orders", headers)).status).to.equal(401);
      expect((await post(path, headers)).status).to.equal(200);
      expect((await post(path, headers)).status).to.equal(401);
      expect((await client.admin.topicList()).map(({ topic }) => topic))
        .to.contain("orders")
        .and.not.contain("doomed");
    });
  });

  it("a login that was overheard is of no use on another connection, and a connection has one attempt", async () => {
    const { challenge, login } = GateDefinition.methods;
    const [own, thief] = [networkOf(null), networkOf(null)].map(
      (network) => (method, request) => network.call(addressOf(leader), method, request, 30_000),
    );
    const answer = ({ nonce: serverNonce }) => {
      const exchange = { accessKey: "root", serverNonce, callerNonce: randomBytes(32) };
      return {
        accessKey: "root",
        nonce: exchange.callerNonce,
        proof: loginProof("caller", keysOf("root").secretKey, exchange),
      };
    };
    const overheard = answer(await own(challenge, { protocolVersion: 1 }));
    await own(login, overheard);
    expect((await own(BrokerDefinition.methods.getStatus, {})).brokerName).to.equal("shop");

    const other = await thief(challenge, { protocolVersion: 1 });
    for (const [method, request] of [
      [login, overheard],
      [login, answer(other)],
      [challenge, { protocolVersion: 1 }],
      [BrokerDefinition.methods.getStatus, {}],
    ])
      expect((await failureOf(thief(method, request))).code).to.equal("UNAUTHENTICATED");
  });

  it("a login whose challenge was lost with its connection is no denial", async () => {
    const request = { accessKey: "root", nonce: randomBytes(32), proof: randomBytes(32) };
    const answer = networkOf(null).call(addressOf(leader), GateDefinition.methods.login, request, 30_000);
    expect((await failureOf(answer)).code).to.equal("UNAVAILABLE");
  });

  it("a node trusts no server that lacks the cluster secret", async () => {
    const impostor = new GrpcServer({ warn() {}, error() {} });
    defer(() => impostor.close());
    impostor.unary(GateDefinition.methods.challenge, () => ({ nonce: randomBytes(32) }));
    impostor.unary(GateDefinition.methods.login, ({ proof }) => ({ proof }));
    impostor.unary(NameServerDefinition.methods.getCluster, () => ({ groups: [] }));
    const address = `127.0.0.1:${await impostor.listen({ host: "127.0.0.1", port: 0 }, "")}`;
    const node = networkOf({ accessKey: "", secret: CLUSTER_SECRET, mutual: true });
    const error = await failureOf(node.call(address, NameServerDefinition.methods.getCluster, {}, 30_000));
    expect(error.message).to.contain("does not know the cluster secret");
  });

  it("the SDK does what an account may, and says at once what it may not", async () => {
    const never = 600_000;
    const anonymous = await failureOf(connect({ nameServers: cluster.nameServerAddresses, connectTimeoutMs: never }));
    expect(anonymous).to.include({
      code: "UNAUTHENTICATED",
      message: "access control is on, and the caller has given no credentials",
    });
    const [shop, billing] = [await clientOf("shop"), await clientOf("billing")];
    const seen = [];
    await billing.pushConsumer({ group: "billing", topic: "orders" }, ({ body }) => void seen.push(body.toString()));
    const producer = shop.producer({ deadlineMs: never });
    await producer.send({ topic: "orders", body: "one" });
    await producer.send({ topic: "fresh", body: "a topic is created on demand" });
    await until("it arrives", () => seen.includes("one"));

    for (const [action, words] of [
      [
        () => producer.send({ topic: "salaries", body: "x" }),
        'account shop has no PUB or SUB permission on topic "salaries"',
      ],
      [
        () => billing.producer({ deadlineMs: never }).send({ topic: "orders", body: "x" }),
        "account billing has no PUB permission on any topic",
      ],
      [() => billing.pushConsumer({ group: "other", topic: "orders" }, () => {}), 'no SUB permission on group "other"'],
      [() => billing.admin.readMessages({ topic: "salaries", queueId: 0, offset: 0 }), 'on topic "salaries"'],
      [() => billing.admin.readMessages({ topic: "%DLQ%payroll", queueId: 0, offset: 0 }), 'on topic "%DLQ%payroll"'],
      [() => shop.admin.deleteTopic({ topic: "orders" }), "account shop is not an admin"],
    ]) {
      const error = await failureOf(action());
      expect(error.code, error.message).to.equal("PERMISSION_DENIED");
      expect(error.message).to.contain(words);
    }
  });

  it("every feature of the SDK needs no more than the rights that the manual lists (long)", async () => {
    const [topic, group] = ["features", "billing"];
    await client.admin.createTopic({ topic, queues: 1, order: "strict" });
    const [shop, billing] = [await clientOf("shop"), await clientOf("billing")];
    const producer = shop.producer({ group: "sellers", checkTransaction: () => "unknown" });
    await producer.cancel(topic, await producer.send({ topic, body: "cancelled", delayMs: 60_000 }));
    const { messageId } = await (await producer.prepare({ topic, body: "decided", keys: ["k"] })).commit();
    await producer.resume(topic, "key");
    expect(await billing.admin.findMessage({ topic, messageId })).to.include({ messageId });
    expect(await billing.admin.findMessages({ topic, key: "k" })).to.have.length(1);

    const puller = await billing.pullConsumer({ group, topic, from: "first", maxRetries: 0, readFrom: "follower" });
    await puller.ack(await puller.poll({ waitMs: 30_000 }));
    await puller.seek({ queueId: 0, to: "first" });
    await puller.nack((await puller.poll({ waitMs: 30_000 }))[0]);
    await puller.close();
    expect(await billing.admin.consumerProgress({ group })).to.have.length.above(0);

    for (const options of [{ topic, broadcast: true, instance: "one" }, { topic: "%DLQ%billing" }]) {
      const seen = [];
      const handle = ({ body }) => void seen.push(body.toString());
      const consumer = await billing.pushConsumer({ group: "mirrors", from: "first", ...options }, handle);
      await until(`${options.topic} is read`, () => seen.includes("decided"));
      await consumer.close();
    }
  });

  it("a sender creates a topic only as a send would", async () => {
    const network = networkOf(loginOf("topicsOnly"));
    const header = { protocolVersion: 1, brokerName: "shop" };
    const create = (queues, changes) => {
      const topic = { ...protocol.planTopic("homemade", "normal", [{ brokerName: "shop", queues }]), ...changes };
      return network.call(addressOf(leader), BrokerDefinition.methods.createTopic, { header, topic }, 30_000);
    };
    const { onDemandQueues } = await network.call(
      addressOf(leader),
      BrokerDefinition.methods.getTopic,
      { header, topic: "homemade" },
      30_000,
    );
    for (const attempt of [[4096], [onDemandQueues, { perm: 4 }], [onDemandQueues, { paused: true }]])
      expect((await failureOf(create(...attempt))).code).to.equal("TOPIC_NOT_FOUND");
    // No admin could change a topic that had the last revision.
    expect(await create(onDemandQueues, { revision: 2 ** 48, open: true })).to.include({ revision: 0, open: true });
  });

  it("a consumer waits for a topic that is half created, and that it may not complete", async () => {
    const topic = protocol.planTopic("halfway", "normal", [{ brokerName: "shop", queues: 1 }]);
    const request = { header: { protocolVersion: 1, brokerName: "shop" }, topic, onDemand: false };
    await networkOf(loginOf("root")).call(addressOf(leader), BrokerDefinition.methods.createTopic, request, 30_000);
    const seen = [];
    const billing = await clientOf("billing");
    await billing.pushConsumer({ group: "billing", topic: "halfway" }, ({ body }) => void seen.push(body.toString()));
    await (await clientOf("topicsOnly")).producer().send({ topic: "halfway", body: "completed" });
    await until("it arrives", () => seen.includes("completed"));
  });

  it("batches that are refused count towards the limit of a request", async () => {
    const batches = Array.from({ length: protocol.LIMITS.requestItems + 1 }, () => blank(protocol.Batch));
    const answer = await new Promise((onClose) =>
      networkOf(loginOf("shop"))
        .open(addressOf(leader), BrokerDefinition.methods.produce, { onMessage: onClose, onClose })
        .send({ ...blank(protocol.ProduceRequest), batches }),
    );
    expect(answer.code).to.equal("LIMIT_EXCEEDED");
  });

  it("a producer without a right to a topic does not use up the checks of its transactions (long)", async () => {
    const asked = { shop: [], groupsOnly: [] };
    const producerOf = async (accessKey, verdict) => {
      const checkTransaction = ({ topic }) => (asked[accessKey].push(topic), verdict);
      return (await clientOf(accessKey)).producer({ group: "sellers", checkTransaction });
    };
    const crashed = await producerOf("shop", "unknown");
    const { messageId } = await crashed.prepare({ topic: "orders", body: "paid" });
    await crashed.close();
    // The other transaction is the younger, so the first has had as many turns by the time that this one is given up.
    const other = await (await producerOf("groupsOnly", "unknown")).prepare({ topic: "elsewhere", body: "x" });
    await until("the younger is rolled back", () => logOf(leader).includes(other.messageId));
    expect(logOf(leader)).not.to.contain(messageId);
    expect(asked.groupsOnly).not.to.contain("orders");

    await producerOf("shop", "commit");
    const read = () => client.admin.readMessages({ topic: "orders", queueId: 0, offset: 0 });
    await until("it is committed", async () => (await read()).some((message) => message.messageId === messageId));
  });

  it("a right that is taken away ends at once, on open connections too, and can be given back (long)", async () => {
    const [shop, billing] = [await clientOf("shop"), await clientOf("billing")];
    const [seen, errors] = [[], []];
    const onError = (error) => errors.push(error.code);
    await billing.pushConsumer(
      { group: "billing", topic: "events", onError },
      ({ body }) => void seen.push(body.toString()),
    );
    const producer = shop.producer();
    for (const topic of ["orders", "events"]) await producer.send({ topic, body: "before" });
    await until("it arrives", () => seen.length === 1);

    await useAccounts({ shop: { topicPerms: ["events=PUB"] }, billing: { defaultTopicPerm: "SUB" } });
    expect(await failureOf(producer.send({ topic: "orders", body: "denied" }))).to.include({
      code: "PERMISSION_DENIED",
      outcome: "refused",
    });
    await producer.send({ topic: "events", body: "meanwhile" });
    await until("the consumer is told", () => errors.includes("PERMISSION_DENIED"));
    expect(seen).to.deep.equal(["before"]);

    await useAccounts({ shop: { ...ACCOUNTS.shop, secretKey: "another-secret-key" } });
    await until("the consumer goes on", () => seen.at(-1) === "meanwhile");
    const lapsed = await failureOf(producer.send({ topic: "orders", body: "denied" }));
    expect(lapsed).to.include({ code: "UNAUTHENTICATED", outcome: "refused" });
    const stored = await client.admin.readMessages({ topic: "orders", queueId: 0, offset: 0 });
    expect(stored.map(({ body }) => body.toString())).not.to.contain("denied");
    await useAccounts({});
    await producer.send({ topic: "orders", body: "after" });
  });

  it("a broken accounts file leaves the last good rules in force", async () => {
    const good = readFileSync(settings.aclFile, "utf8");
    defer(() => replaceFiles(cluster, { [settings.aclFile]: good }));
    const broken = `accounts:\n  - accessKey: shop\n    secretKey: [${keysOf("shop").secretKey}\n`;
    await replaceFiles(cluster, { [settings.aclFile]: broken }, "what was loaded before stays in use");
    await (await clientOf("shop")).producer().send({ topic: "orders", body: "still" });
    expect((await failureOf(clientOf("ghost"))).code).to.equal("UNAUTHENTICATED");
  });

  it("the commands log in by flags or variables", async () => {
    const run = (args, env = {}) =>
      launchOrdo(defer, ["admin", "topicList", ...n, ...args], { env: { ...process.env, ...env } }).done;
    const [without, half, whole] = await Promise.all([
      run([]),
      run(["--access-key", "root"]),
      run([], { ORDO_ACCESS_KEY: "root", ORDO_SECRET_KEY: keysOf("root").secretKey }),
    ]);
    expectOneError(without, "no credentials");
    expectOneError(half, "ORDO_SECRET_KEY");
    expect(whole.stdout).to.contain("salaries");
  });

  it("the cluster secret is replaced in three steps, and then the leader, without a restart (long)", async () => {
    const producer = (await clientOf("shop")).producer();
    const fresh = "a-new-secret-of-the-cluster";
    for (const lines of [[CLUSTER_SECRET, fresh], [fresh, CLUSTER_SECRET], [fresh]]) {
      await replaceFiles(cluster, { [settings.clusterSecretFile]: lines.join("\n") });
      await producer.send({ topic: "orders", body: "rotating" });
    }
    const old = networkOf(loginOf("", CLUSTER_SECRET)).call(
      addressOf(leader),
      BrokerDefinition.methods.getStatus,
      {},
      30_000,
    );
    expect((await failureOf(old)).code).to.equal("UNAUTHENTICATED");
    await leader.stop("SIGKILL");
    await producer.send({ topic: "orders", body: "after the failover" });
    await leader.start();
    leader = await cluster.leader(client);
  });

  it("has logged refusals, and no secret", async () => {
    await failureOf(
      connect({ nameServers: cluster.nameServerAddresses, accessKey: "root", secretKey: "secret-of-another" }),
    );
    const logs = serversOf(cluster).map(logOf).join("");
    expect(logs).to.contain("refused account root");
    for (const secret of ["secret-of-", "another-secret-key", "ghost"]) expect(logs).not.to.contain(secret);
  });
});
