import { expect } from "chai";
import { checkTogether, parseBrokerConf } from "../src/index.js";

const member = (i, more = "") =>
  `aclEnable=false\nbrokerName=shop\nenableDLegerCommitLog=true\ndLegerPeers=n0-a:40911;n1-b:40911;n2-c:40911\ndLegerSelfId=n${i}\n${more}`;
const findings = (...texts) =>
  checkTogether(texts.map((text, i) => ({ path: `${i}.conf`, ...parseBrokerConf(`${i}.conf`, text) }))).map(
    ({ level, message }) => `${level}: ${message}`,
  );

describe("conf files, checked against each other", () => {
  it("may share ports and store paths on different machines", () => {
    expect(findings(member(0), member(1), member(2))).to.deep.equal([]);
  });

  for (const [mistake, finding] of Object.entries({
    "brokerName=shop-b": "error: brokerName differs between nodes with the same dLegerPeers",
    "dLegerGroup=other": "error: dLegerGroup differs: shop in 0.conf and 1.conf, but other in 2.conf",
    "dLegerPeers=n0-a:40911;n2-c:40911": "error: the ids in dLegerPeers differ",
    "dLegerPeers=n0-a:40912;n1-b:40911;n2-c:40911": "warning: 2.conf has n0 at a:40912, and 0.conf has it at a:40911",
    "dLegerSelfId=n1": "error: 1.conf and 2.conf are each node n1 of shop",
    "enableDLegerCommitLog=false": "error: enableDLegerCommitLog differs",
    "aclEnable=true\nclusterSecretFile=s": "error: aclEnable differs: false in 0.conf and 1.conf, but true in 2.conf",
    "fileReservedTime=48": "warning: fileReservedTime differs",
    "archiveBucket=s3://history": "error: archiveBucket differs: not set in 0.conf and 1.conf",
    "stableAddress=lb:10911": "error: stableAddress differs: not set in 0.conf and 1.conf, but lb:10911 in 2.conf",
    "brokerIP1=c\nstableAddress=c:10911": "warning: the stableAddress c:10911 is the address of one node, in 2.conf",
    "archiveRegion=eu-west-1": "warning: archiveRegion differs",
  })) {
    it(`show ${JSON.stringify(mistake)}`, () =>
      void expect(findings(member(0), member(1), member(2, mistake)).join("\n")).to.contain(finding));
  }

  it("may not share a port or a store on one machine", () => {
    const local = (more) => `bindAddress=127.0.0.1\n${more}`;
    expect(
      findings(local("brokerName=a"), local("brokerName=b\nlistenPort=10912")).map((line) => line.split(" on ")[0]),
    ).to.deep.equal(["error: 0.conf and 1.conf use port 10912", "error: 0.conf and 1.conf have the same store"]);
  });

  it("may not give one stable address to two broker groups", () => {
    const single = (name, more) => `aclEnable=false\nbrokerName=${name}\nbrokerIP1=${name}\n${more}`;
    expect(findings(single("a", "stableAddress=lb:1"), single("b", "stableAddress=lb:2"))).to.deep.equal([]);
    for (const [address, other] of [
      ["lb:1", "stableAddress=lb:1"],
      ["b:10911", ""],
    ])
      expect(findings(single("a", `stableAddress=${address}`), single("b", other))).to.deep.equal([
        `error: the stableAddress ${address} belongs to more than one broker group: a in 0.conf, but b in 1.conf`,
      ]);
  });

  it("may not have a VIP port that a neighbour listens on", () => {
    const local = (name, more) => `bindAddress=127.0.0.1\nbrokerName=${name}\nstorePathRootDir=/${name}\n${more}`;
    expect(findings(local("a", ""), local("b", "listenPort=10909")).join()).to.contain("use port 10909");
    expect(findings(local("a", "vipPort=off"), local("b", "listenPort=10909"))).to.deep.equal([]);
  });

  it("name the nodes that have no file", () => {
    expect(findings(member(0))).to.deep.equal(["warning: no file was given for n1, n2 of shop"]);
    expect(findings("brokerName=a\nbrokerRole=SYNC_MASTER").join()).to.contain("takes no sends without a slave");
  });
});
