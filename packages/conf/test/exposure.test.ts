import { expect } from "chai";
import { checkTogether, DEFAULT_NAME_SERVER_FLAGS, parseBrokerConf, parseNameServerConf } from "../src/index.js";

const broker = (text, sources?) => parseBrokerConf("/etc/mq/b.conf", text, sources).config;
const nameServer = (text, flags?) =>
  parseNameServerConf("namesrv.conf", text, { ...DEFAULT_NAME_SERVER_FLAGS, ...flags }).config;
const raft = (peers) => `enableDLegerCommitLog=true\nbrokerName=a\ndLegerSelfId=n0\ndLegerPeers=${peers}`;
const REMEDIES = /aclEnable is not set; run "ordo secure" .* or set aclEnable=false/;
const SECURED = "aclEnable=true\ntls.server.mode=enforcing\nsecretsDir=secrets";

describe("where a server listens", () => {
  for (const [text, host] of [
    ["", "127.0.0.1"],
    ["listenPort=1234\nnamesrvAddr=localhost:9876\nbrokerIP1=localhost", "127.0.0.1"],
    [raft("n0-127.0.0.2:1;n1-127.0.0.3:1"), "127.0.0.2"],
    ["brokerIP1=::1", "::1"],
    ["bindAddress=127.0.0.1\nbrokerIP1=proxy.example\nnamesrvAddr=192.0.2.1:9876", "127.0.0.1"],
  ]) {
    it(`is ${host} for a broker with ${JSON.stringify(text)}`, () =>
      void expect(broker(text).bindAddress).to.equal(host));
  }

  it("is loopback with no settings, which is also what clients are told", () => {
    expect(broker("").advertisedAddress).to.equal("127.0.0.1:10911");
    expect(nameServer("")).to.deep.include({
      tcp: { host: "127.0.0.1", port: 9876 },
      http: { host: "127.0.0.1", port: 4161 },
    });
    expect(nameServer("", { tcpAddress: { host: "", port: 4160 } }).tcp.host).to.equal("127.0.0.1");
  });

  const other = { host: "192.0.2.1", port: 9000 };
  for (const [cause, parse] of Object.entries({
    "b.conf:2: bindAddress names 0.0.0.0": (more) => broker(`${more}\nbindAddress=0.0.0.0`),
    "brokerIP1 names mq.example": (more) => broker(`${more}\nbrokerIP1=mq.example`),
    "dLegerPeers names 192.0.2.1": (more) => broker(`${more}\n${raft("n0-127.0.0.1:1;n1-192.0.2.1:1")}`),
    "dLegerPeers names mq": (more) => broker(`${more}\n${raft("n0-mq:1")}`),
    "namesrvAddr names 192.0.2.1": (more) => broker(`${more}\nnamesrvAddr=127.0.0.1:1;192.0.2.1:1`),
    "-n names ns": (more) => broker(more, { flag: ["ns:1"] }),
    "NAMESRV_ADDR names ns": (more) => broker(more, { environment: { NAMESRV_ADDR: "ns:1" } }),
    "ORDO_BIND_ADDRESS: bindAddress names ::": (more) => broker(more, { environment: { ORDO_BIND_ADDRESS: "::" } }),
    "brokerIP1 is not this node's host": (more) => broker(`${more}\nbrokerIP1=127.0.0.2\n${raft("n0-127.0.0.1:1")}`),
    "namesrv.conf:2: bindAddress names 0.0.0.0": (more) => nameServer(`${more}\nbindAddress=0.0.0.0`),
    "--tcp-address names 192.0.2.1": (more) => nameServer(more, { tcpAddress: other }),
    "--http-address names 192.0.2.1": (more) => nameServer(more, { httpAddress: other }),
    "--broadcast-address names ns": (more) => nameServer(more, { broadcastAddress: "ns" }),
  })) {
    it(`is beyond loopback only with aclEnable set, where ${cause}`, () => {
      for (const unset of ["", "aclEnable="]) {
        expect(() => parse(unset)).to.throw(cause);
        expect(() => parse(unset)).to.throw(REMEDIES);
      }
      for (const set of ["aclEnable=false", SECURED]) {
        const config = parse(set);
        expect(config.bindAddress ?? config.http.host).to.be.oneOf(["0.0.0.0", "::", "192.0.2.1"]);
      }
    });
  }

  it("is checked between a name server and its brokers", () => {
    const findings = (text) =>
      checkTogether(
        [{ path: "b.conf", config: broker("aclEnable=false\nnamesrvAddr=192.0.2.1:9876") }],
        [{ path: "namesrv.conf", config: nameServer(text) }],
      ).map(({ level, message }) => `${level}: ${message}`);
    expect(findings("").join()).to.contain("error: namesrv.conf listens on 127.0.0.1 alone, out of reach of b.conf");
    expect(findings("aclEnable=false")).to.deep.equal([]);
    expect(findings(SECURED)).to.deep.equal(["error: aclEnable differs between namesrv.conf and b.conf"]);
  });
});

describe("secretsDir", () => {
  it("starts at the conf file, and holds each file that no other key names", () => {
    const { security } = broker(`${SECURED}\naclFile=/srv/accounts.yml`);
    expect(security).to.include({ aclFile: "/srv/accounts.yml", clusterSecretFile: "/etc/mq/secrets/cluster.secret" });
    expect(security.tls).to.include({
      certPath: "/etc/mq/secrets/node.pem",
      keyPath: "/etc/mq/secrets/node.key",
      trustCertPath: "/etc/mq/secrets/ca.pem",
    });
  });

  it("needs both switches set one way or the other", () => {
    expect(() => broker("secretsDir=s\ntls.server.mode=enforcing")).to.throw("secretsDir is set, but aclEnable is not");
    expect(() => broker("secretsDir=s\naclEnable=true")).to.throw("secretsDir is set, but tls.server.mode is not");
  });
});
