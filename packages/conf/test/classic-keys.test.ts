import { expect } from "chai";
import { parseBrokerConf } from "../src/index.js";

const configOf = (...lines) => parseBrokerConf("b.conf", lines.join("\n")).config;

describe("the conf keys for RocketMQ's classic clients", () => {
  it("give a VIP port by default only below a port of RocketMQ's convention", () => {
    expect(configOf().vip).to.deep.equal({ port: 10_909, required: false });
    const ports = [30_921, 10_913, 7001, 911].map((port) => configOf(`listenPort=${port}`).vip?.port);
    expect(ports).to.deep.equal([30_919, undefined, undefined, undefined]);
    expect(configOf("listenPort=7001", "vipPort=6999").vip).to.deep.equal({ port: 6999, required: true });
  });

  it("give none that the file names for something else", () => {
    const raft = ["enableDLegerCommitLog=true", "brokerName=a", "dLegerSelfId=n0"];
    for (const lines of [
      ["vipPort=off"],
      ["httpPort=10909"],
      ["namesrvAddr=127.0.0.1:10909"],
      [...raft, "dLegerPeers=n0-127.0.0.1:10908;n1-127.0.0.1:10909"],
    ])
      expect(configOf(...lines).vip, lines.join()).to.equal(null);
    expect(() => configOf("vipPort=10912")).to.throw("is also another port of this node");
  });

  it("take only a stable address that clients can dial", () => {
    expect(configOf("stableAddress=mq.example:10911").stableAddress).to.equal("mq.example:10911");
    expect(() => configOf("stableAddress=mq.example")).to.throw("is not an address like");
    expect(() => configOf("stableAddress=0.0.0.0:10911")).to.throw("an address that clients can connect to");
  });
});
