import { expect } from "chai";
import { OrdoError } from "../../protocol/src/index.js";
import { SessionStore } from "../src/sessions.js";
import { fakeTime, rejectionOf } from "./support.js";

const HOUR_MS = 3_600_000;

describe("the console's sessions", () => {
  const advance = fakeTime();
  let cluster, sessions;
  beforeEach(() => {
    cluster = { accessControl: true, down: false, clients: new Set() };
    sessions = new SessionStore({ nameServers: [] }, async ({ secretKey }) => {
      if (cluster.down) throw new OrdoError("NAME_SERVER_UNREACHABLE", "no answer");
      if (cluster.accessControl && secretKey !== "right") throw new OrdoError("UNAUTHENTICATED", "bad keys");
      const client = { close: async () => void cluster.clients.delete(client) };
      cluster.clients.add(client);
      return client;
    });
  });
  afterEach(() => sessions.close());
  const signIn = (accessKey, secretKey = "right") => sessions.signIn({ accessKey, secretKey });
  const accountOf = (token) =>
    sessions.of(token).then(
      ({ account }) => account,
      ({ code }) => code,
    );

  it("give each user a client and time series of their own, until they sign out", async () => {
    const tokens = [await signIn("reader"), await signIn("admin")];
    const [reader, admin] = [await sessions.of(tokens[0]), await sessions.of(tokens[1])];
    expect(reader.client).not.to.equal(admin.client);
    expect(reader.timeSeries).not.to.equal(admin.timeSeries);
    await sessions.signOut(tokens[0]);
    expect(await Promise.all(tokens.map(accountOf))).to.deep.equal(["UNAUTHENTICATED", "admin"]);
    expect([...cluster.clients]).to.have.members([admin.client]);
  });

  it("are refused for wrong keys, and for a missing or unknown token", async () => {
    expect((await rejectionOf(signIn("admin", "wrong"))).code).to.equal("UNAUTHENTICATED");
    expect([await accountOf(undefined), await accountOf("guess")]).to.deep.equal(Array(2).fill("UNAUTHENTICATED"));
  });

  it("end 8 hours after the sign-in, even if they are in use", async () => {
    const token = await signIn("admin");
    await advance(8 * HOUR_MS - 1000);
    expect(await accountOf(token)).to.equal("admin");
    await advance(2000, 1000);
    expect([await accountOf(token), cluster.clients.size]).to.deep.equal(["UNAUTHENTICATED", 0]);
  });

  it("are limited to 100, and the oldest one ends first", async () => {
    const tokens = [];
    for (let i = 0; i < 100; i++) tokens.push(await signIn(`user-${i}`));
    await sessions.of(tokens[0]);
    await signIn("one-more");
    expect([await accountOf(tokens[0]), await accountOf(tokens[1])]).to.deep.equal(["UNAUTHENTICATED", "user-1"]);
    expect(cluster.clients.size).to.equal(100);
  });

  it("are one shared anonymous session without access control, where signing in is refused", async () => {
    cluster.accessControl = false;
    const [first, second] = await Promise.all([sessions.of(undefined), sessions.of("guess")]);
    expect(first).to.equal(second).and.to.include({ account: null });
    expect((await rejectionOf(signIn("admin"))).message).to.contain("no access control");
    expect(cluster.clients.size).to.equal(1);
  });

  it("connect again after the cluster was unreachable", async () => {
    Object.assign(cluster, { accessControl: false, down: true });
    expect(await accountOf(undefined)).to.equal("NAME_SERVER_UNREACHABLE");
    cluster.down = false;
    expect(await accountOf(undefined)).to.equal(null);
  });

  it("leave no client open when the console stops, not even one that was connecting", async () => {
    await signIn("admin");
    const late = rejectionOf(signIn("reader"));
    await sessions.close();
    expect([(await late).code, cluster.clients.size]).to.deep.equal(["CLOSED", 0]);
  });
});
