import { expect } from "chai";
import { assignmentTargets, routeTargets } from "../src/rocketmq-grpc/endpoints.js";
import { MemberProbe } from "../src/rocketmq-grpc/member-probe.js";
import { virtualTime } from "./support.js";

const HOSTS = ["10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.4", "10.0.0.5"];
const CLIENT_IDS = Array.from({ length: 40 }, (_, i) => `host@${i}`);
const [A, B, C] = HOSTS;

const membersOf = ({ size = 3, down = [], local = A } = {}) =>
  HOSTS.slice(0, size).map((host) => ({ host, port: 10911, down: down.includes(host), local: host === local }));
const clients = (language, secure = false, dialect = "standard", names = []) =>
  CLIENT_IDS.map((clientId) => ({
    language,
    secure,
    dialect,
    clientId,
    certificate: { hasName: (name) => names.includes(name) },
  }));
const hostsOf = ({ endpoints }) => endpoints.addresses.map(({ host }) => host);
const listOf = (client, members) => hostsOf(routeTargets(client, members)[0]);

describe("the addresses in a route", () => {
  it("spread Python's clients, which sort them, and outlast any minority", () => {
    for (const [size, spread] of [
      [1, 1],
      [2, 1],
      [3, 2],
      [5, 3],
    ]) {
      const lists = clients("PYTHON").map((client) => listOf(client, membersOf({ size })).toSorted());
      expect(new Set(lists.map(([first]) => first)).size).to.equal(spread);
      for (const list of lists) expect(2 * list.length).to.be.above(size);
    }
  });

  it("change for Python when the node that it dials is down, so that it opens telemetry again", () => {
    for (const client of clients("PYTHON")) {
      const before = listOf(client, membersOf());
      const [dialled, ...others] = before.toSorted();
      expect(listOf(client, membersOf({ down: [dialled] }))).to.have.members([A, B, C].filter((h) => h !== dialled));
      expect(listOf(client, membersOf({ down: others.slice(0, 1) }))).to.deep.equal(before);
    }
  });

  it("give Go a telemetry stream that outlives any one node, and every list a member that does", () => {
    for (const client of clients("GO")) {
      const targets = routeTargets(client, membersOf());
      expect(targets.map((target) => hostsOf(target).toSorted())).to.have.deep.members([
        [A, B],
        [A, C],
        [B, C],
      ]);
      expect(assignmentTargets(client, membersOf())).to.deep.equal(targets.slice(0, 1));
      expect(listOf(client, membersOf({ size: 2 }))).to.have.members([A, B]);
    }
  });

  it("are a list for Python with TLS only if the certificate has that list as a name", () => {
    const listsFor = (named, down = []) => {
      const names = named.map((hosts) => hosts.map((host) => `${host}:10911`).join());
      const lists = clients("PYTHON", true, "standard", names).map((client) => listOf(client, membersOf({ down })));
      return [...new Set(lists.map((list) => list.join()))].map((list) => list.split(","));
    };
    const [all, ...shorter] = [
      [A, B, C],
      [B, C],
      [A, C],
      [A, B],
    ];
    expect(listsFor([all])).to.deep.equal([all]);
    expect(listsFor([all], [A])).to.deep.equal([all]);
    expect(listsFor([all, ...shorter])).to.have.deep.members([all, [B, C]]);
    expect(listsFor([all, ...shorter], [B])).to.have.deep.members([all, [A, C]]);
  });

  for (const [name, those] of Object.entries({ "C#": clients("DOTNET"), "Python with TLS": clients("PYTHON", true) })) {
    it(`are one to a queue for ${name}, all up, and spare the node that gives routes`, () => {
      const inUse = (client, members) => routeTargets(client, members).flatMap((t) => (t.standby ? [] : [hostsOf(t)]));
      for (const client of those) {
        expect(routeTargets(client, membersOf()).map(hostsOf)).to.have.deep.members([[A], [B], [C]]);
        expect(inUse(client, membersOf())).to.have.deep.members([[B], [C]]);
        expect(routeTargets(client, membersOf({ down: [B] })).map(hostsOf)).to.deep.equal([[C], [A]]);
        expect(inUse(client, membersOf({ size: 1 }))).to.deep.equal([[A]]);
      }
    });

    it(`assign ${name} one member that is up, the same from every node`, () => {
      const assigned = those.map((client) => {
        const [first, ...rest] = [A, B, C].map((local) => assignmentTargets(client, membersOf({ local })));
        expect(rest).to.deep.equal([first, first]);
        const [moved] = assignmentTargets(client, membersOf({ down: hostsOf(first[0]) }));
        expect(hostsOf(moved)).to.have.length(1).and.not.deep.equal(hostsOf(first[0]));
        expect(moved.id).to.not.equal(first[0].id);
        return first.flatMap(hostsOf).join();
      });
      expect([...new Set(assigned)]).to.have.members([A, B, C]);
    });
  }

  it("begin with a member that is up for Node, which checks certificates against the first", () => {
    for (const client of clients("HTTP", true, "node"))
      expect(listOf(client, membersOf({ down: [A, B] }))[0]).to.equal(`ipv4:${C}`);
    for (const client of clients("HTTP", false, "newer node"))
      expect(listOf(client, membersOf({ down: [A, B] }))).to.deep.equal([C]);
  });

  it("do not lead to a node that is cut off, although it finds all others down", async () => {
    const memberStatus = async (address) => address === A || Promise.reject(new Error("no answer"));
    const downFor = async (leaderless, addresses) => [
      ...(await new MemberProbe(virtualTime().clock, { leaderless }).downIn({
        memberAddresses: () => addresses,
        memberStatus,
      })),
    ];
    expect(await downFor(true, [A, B, C])).to.deep.equal([]);
    expect(await downFor(false, [A, B])).to.deep.equal([B]);
  });
});
