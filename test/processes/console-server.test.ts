/** Tests the HTTP routes of the console's server, without a browser. */
import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import { OrdoError } from "@ordomq/protocol";
import { expect } from "chai";
import { ACTIONS } from "../../packages/console/src/api/actions.js";
import { VIEWS } from "../../packages/console/src/api/views.js";
import { consoleApp } from "../../packages/console/src/http.js";
import { SessionStore } from "../../packages/console/src/sessions.js";
import { cleanups, scratchDirectory } from "../support/basics.js";
import { startConsole } from "../support/browser.js";
import { startCluster } from "../support/processes.js";
import { accessSettings, authority, keysOf } from "../support/secrets.js";

const INPUT = {
  topic: "t",
  group: "g",
  by: "offset",
  brokerName: "shop",
  nodeId: "n0",
  instance: "",
  queueId: 0,
  offset: 0,
  queues: 1,
  order: "normal",
  body: "x",
  to: "first",
};
const CALLS = [...Object.keys(VIEWS), ...Object.keys(ACTIONS)];
/** A proxy on this machine says this of a caller on another. */
const FROM_AFAR = { "x-forwarded-for": "192.0.2.1" };

async function ask(url, name, { input = INPUT, ...options } = {}) {
  const method = name in VIEWS ? "GET" : "POST";
  const target = `${url}api/${name}?${new URLSearchParams(input)}`;
  const request = (url.startsWith("https") ? httpsRequest : httpRequest)(target, { method, agent: false, ...options });
  const [response] = await once(request.end(request.method === "POST" ? JSON.stringify(input) : undefined), "response");
  return { status: response.statusCode, body: JSON.parse(Buffer.concat(await response.toArray()).toString()) };
}

async function namesNotAnswered(status, url, options, names = CALLS) {
  const others = [];
  for (const name of names) if ((await ask(url, name, options)).status !== status) others.push(name);
  return others;
}

describe("every route of the console's server", () => {
  const defer = cleanups();

  it("needs a session with the right, when access control is on (long)", async () => {
    const directory = scratchDirectory(defer);
    const settings = accessSettings(directory, { root: { admin: true }, nobody: {} });
    const { client, n } = await startCluster(defer, {
      settings,
      nameServerSettings: settings,
      nodes: 1,
      credentials: keysOf("root"),
    });
    await client.admin.createTopic({ topic: "t" });
    const { url } = await startConsole(defer, n);
    for (const headers of [{}, { authorization: "Bearer guessed" }])
      expect(await namesNotAnswered(401, url, { headers })).to.deep.equal([]);
    const headers = { authorization: `Bearer ${(await ask(url, "signIn", { input: keysOf("nobody") })).body.token}` };
    expect(await namesNotAnswered(403, url, { headers })).to.deep.equal(["session", "cluster"]);
    await ask(url, "signOut", { headers });
    expect((await ask(url, "cluster", { headers })).status).to.equal(401);

    const signIn = { input: keysOf("root"), headers: FROM_AFAR };
    expect((await ask(url, "signIn", signIn)).body.message).to.contain("needs HTTPS");
    const ca = authority(directory, "ca");
    const { certPath, keyPath } = ca.issue("console");
    const secure = await startConsole(defer, [...n, "--cert", certPath, "--key", keyPath]);
    expect((await ask(secure.url, "signIn", { ...signIn, ca: ca.cert })).body).to.have.keys("token");
  });

  it("is for loopback and its own pages, when it is off (long)", async () => {
    const { n } = await startCluster(defer, { nodes: 1 });
    const { url } = await startConsole(defer, n);
    for (const headers of [FROM_AFAR, { host: "rebound.example" }])
      expect(await namesNotAnswered(403, url, { headers })).to.deep.equal([]);
    const actions = Object.keys(ACTIONS);
    expect(await namesNotAnswered(403, url, { headers: { origin: "https://other.example" } }, actions)).to.deep.equal(
      [],
    );
    expect(await namesNotAnswered(404, url, { method: "GET" }, actions)).to.deep.equal([]);
    expect((await ask(url, "signIn", { input: keysOf("anyone") })).body.message).to.contain("no access control");
    expect((await ask(url, "createTopic", { input: { topic: 5 } })).body.code).to.equal("INVALID_ARGUMENT");

    const open = await startConsole(defer, [...n, "--allow-remote", "--public-host", "mq.example"]);
    const statusAs = async (host) => (await ask(open.url, "createTopic", { headers: { ...FROM_AFAR, host } })).status;
    expect([await statusAs("mq.example"), await statusAs("rebound.example")]).to.deep.equal([200, 403]);
  });
});

describe("the console's lists of messages", () => {
  const defer = cleanups();

  it("go on past a reply's worth of large messages, and end at their last page (long)", async () => {
    const { client, n } = await startCluster(defer, { nodes: 1 });
    const { url } = await startConsole(defer, n);
    await client.admin.createTopic({ topic: "t", queues: 1 });
    await (await client.pullConsumer({ group: "g", topic: "t" })).close();
    const producer = client.producer();
    for (let offset = 0; offset < 4; offset++) {
      await producer.send({ topic: "t", body: Buffer.alloc(3 * 2 ** 20) });
      await client.admin.deadLetter({ group: "g", topic: "t", queueId: 0, offset });
    }
    expect((await ask(url, "messages")).body.found.map(({ offset }) => offset)).to.deep.equal([0, 1, 2, 3]);
    const { page, rows } = (await ask(url, "deadLetters", { input: { group: "g", page: 2 } })).body;
    expect([page, rows.map(({ offset }) => offset)]).to.deep.equal([0, [3, 2, 1, 0]]);
  });
});

describe("the console's log", () => {
  it("has a change that may have been made, and none that was refused", async () => {
    const lines = [];
    for (const outcome of ["refused", "unknown"]) {
      const deleteTopic = () => Promise.reject(new OrdoError("DEADLINE_EXCEEDED", "no answer", { outcome }));
      const viewers = new SessionStore({ nameServers: [] });
      Object.assign(viewers, { of: () => ({ account: "root", client: { admin: { deleteTopic } } }) });
      const log = { info: ({ account, topic }, message) => lines.push([outcome, account, topic, message]) };
      const app = consoleApp(viewers, [], { publicHosts: [], allowRemote: false }, log);
      await app.request(
        "/api/deleteTopic",
        { method: "POST", body: JSON.stringify(INPUT) },
        { connection: { markAuthenticated() {} } },
      );
    }
    expect(lines).to.deep.equal([["unknown", "root", "t", "perhaps changed"]]);
  });
});
