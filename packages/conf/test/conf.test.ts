import { readFileSync, writeFileSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, scratchDirectory } from "../../../test/support/basics.js";
import { parseBrokerConf } from "../src/broker-conf.js";
import { formatConf, readConfText } from "../src/conf-file.js";

const read = (path) => readFileSync(new URL(`../../../${path}`, import.meta.url), "utf8");
const SAMPLE = read("configs/broker-n0.conf");
const parse = (text, sources?) => parseBrokerConf("b.conf", text, sources);

describe("broker conf files", () => {
  const defer = cleanups();

  it("with no settings, make a durable single node", () => {
    const { config, warnings } = parse("");
    expect(config).to.include({
      brokerName: hostname(),
      peerPort: null,
      listenPort: 10_911,
      storeDirectory: join(homedir(), "store"),
    });
    expect(warnings).to.deep.equal([]);
  });

  it("mean the same however they were typed or saved", async () => {
    const path = join(scratchDirectory(defer), "b.conf");
    const gbkComment = Buffer.from("2320c5e4d6c30a", "hex");
    for (const variant of [
      SAMPLE.replaceAll("\n", "  \r\n"),
      SAMPLE.replaceAll("=", " : "),
      SAMPLE.replaceAll("=", "\t"),
      SAMPLE.replaceAll("\n", " # why\n"),
      SAMPLE.replaceAll("Leger", "Ledger").replace("listenPort", "LISTENPORT"),
      SAMPLE.replaceAll(";", ";\\\n    "),
      `listenPort=1\n${SAMPLE}brokerIP1=\n`,
      `\uFEFF${SAMPLE.slice(SAMPLE.indexOf("\n") + 1)}`,
      Buffer.from(`\uFEFF${SAMPLE}`, "utf16le"),
      Buffer.concat([gbkComment, Buffer.from(SAMPLE)]),
    ]) {
      writeFileSync(path, variant);
      expect(parse(await readConfText(path))).to.deep.equal({ config: parse(SAMPLE).config, warnings: [] });
    }
  });

  it("take dashed host names, IPv6 addresses and any ids in dLegerPeers", () => {
    const { config } = parse(
      "aclEnable=false\nenableDLegerCommitLog=true \ndLegerGroup=g\ndLegerSelfId=b\ndLegerPeers=node1-mq-1.my-site:1;b-[::1]:2;c-fe80::1:3",
    );
    expect(Object.fromEntries(config.peers)).to.deep.equal({ node1: "mq-1.my-site:1", c: "[fe80::1]:3" });
    expect(config).to.include({ brokerName: "g", peerPort: 2, bindAddress: "::" });
  });

  it("tell clients the advertised address, and listen on another port behind a proxy", () => {
    const { config } = parse(`${SAMPLE}brokerIP1=mq.example\nadvertisedPort=443\ndLegerListenPort=5000`);
    expect(config).to.include({ advertisedAddress: "mq.example:443", listenPort: 10_911, peerPort: 5000 });
  });

  it("take name servers from -n, then the file, then the environment", () => {
    const [flag, environment] = [["flag:1"], { NAMESRV_ADDR: "environment:1", ORDO_ACL_ENABLE: "false" }];
    const chosen = [parse(SAMPLE, { flag, environment }), parse(SAMPLE, { environment }), parse("", { environment })];
    expect(chosen.map(({ config }) => config.nameServers)).to.deep.equal([flag, ["127.0.0.1:9876"], ["environment:1"]]);
  });

  it("are overridden by environment variables, whose errors name the variable", () => {
    const environment = { ORDO_LISTEN_PORT: "1234", ORDO_dLegerSelfId: "n1", ORDO_SERVICE_HOST: "x", LISTEN_PORT: "1" };
    expect(parse(SAMPLE, { environment }).config).to.include({ listenPort: 1234, nodeId: "n1" });
    expect(() => parse(SAMPLE, { environment: { ORDO_LISTEN_PORT: "x" } })).to.throw(
      "the variable ORDO_LISTEN_PORT: listenPort is",
    );
    expect(() => parse("", { environment: { ORDO_ENABLE_DLEGER_COMIT_LOG: "true" } })).to.throw(
      "did you mean enableDLegerCommitLog?",
    );
  });

  it("print effective settings that, read as a conf file, mean the same", () => {
    const printed = (text) =>
      formatConf(Object.fromEntries(parse(text).config.settings.map(({ key, value }) => [key, value])));
    for (const text of [
      SAMPLE,
      "",
      "aclEnable=true\ntls.server.mode=enforcing\nsecretsDir=secrets",
      "brokerName=a\nbrokerId=2\nbrokerRole=slave\ndeleteWhen=4;16\nstorePathRootDir=/数据/a b",
    ]) {
      expect(printed(printed(text))).to.equal(printed(text));
    }
  });

  it("warn of a broker group that cannot fail over, of unknown keys, and of keys that do nothing", () => {
    expect(parse(`${SAMPLE}dLegerPeers=n0-a:1`).warnings.join()).to.contain(
      "one node: the broker group cannot fail over",
    );
    expect(parse(`${SAMPLE}dLegerPeers=n0-a:1;n1-b:1`).warnings.join()).to.contain(
      "two nodes: the broker group cannot fail over",
    );
    expect(parse("listenPrt=1\nflushDiskType=ASYNC_FLUSH").warnings).to.deep.equal([
      'b.conf:1: unknown key "listenPrt"; did you mean listenPort?',
      "b.conf: these keys have no effect here: flushDiskType",
    ]);
  });

  for (const [text, message] of Object.entries({
    "\nlistenPort=10,911": 'b.conf:2: listenPort is "10,911", but it must be a whole number from 1 to 65535',
    "enableDLegerCommitLog=yes": "it must be true or false",
    "enableDLegerCommitLog=true": "dLegerPeers must be set",
    "dLegerPeers=n0-a:1": "b.conf:1: dLegerPeers is set, but enableDLegerCommitLog is not",
    "enableDLegerComitLog=true": "did you mean enableDLegerCommitLog?",
    "dLegerPeers=n0-a:1;n0-b:1": "it lists the id n0 twice",
    "dLegerPeers=127.0.0.1:40911": "is not a peer like n0-127.0.0.1:40911",
    "namesrvAddr=localhost": "is not an address like",
    "storePathRootDir=D:\\store": "a Windows path",
    "brokerRole=SLAVE\nbrokerName=a": "a slave has brokerRole=SLAVE and a brokerId from 1 on",
    "brokerId=0\nbrokerRole=SLAVE": "b.conf:1: brokerId does not fit",
    "brokerId=1\nbrokerRole=SLAVE": "brokerName must be set on a slave",
    "brokerRoll=SLAVE": "did you mean brokerRole?",
    "enableDLegerCommitLog＝true": "b.conf:1: enableDLegerCommitLog is followed by a full-width sign",
    "storePathRootDir=/data\\\nenableDLegerCommitLog=true": "b.conf:1: the line ends in a backslash",
    "deleteWhen=24": "hours of the day from 00 to 23",
    "httpPort=10911": "is also another port of this node",
    "aclEnable=true": "clusterSecretFile, which is not set",
    "aclEnabled=true": "did you mean aclEnable?",
    "aclFile=/etc/acl.yml": "aclEnable is not",
    "tls.server.mod=enforcing": "did you mean tls.server.mode?",
    "tls.server.mode=enforcing": "needs tls.server.certPath and tls.server.keyPath",
    "tls.server.certPath=/etc/a.pem": "tls.server.mode is not",
    "tls.peer.mode=enforcing": "asks for TLS",
    "electionTimeoutMs=200": "at least 3 times",
  })) {
    it(`refuse ${JSON.stringify(text.trim())}`, () => void expect(() => parse(text)).to.throw(message));
  }

  it("refuse an own id that is not among the peers", () => {
    expect(() => parse(`${SAMPLE}dLegerSelfId=n3`)).to.throw(
      'dLegerSelfId is "n3", but the ids in dLegerPeers are n0, n1, n2',
    );
  });

  it("start without HTTP, and say so, if its usual port is the peer port", () => {
    const text = "enableDLegerCommitLog=true\nbrokerName=a\ndLegerSelfId=n0\ndLegerPeers=n0-127.0.0.1:10912";
    const { config, warnings } = parseBrokerConf("a.conf", text);
    expect(config.httpPort).to.equal(null);
    expect(warnings.join()).to.contain("set httpPort");
  });
});
