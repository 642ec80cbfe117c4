import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, scratchDirectory } from "../../../test/support/basics.js";
import { OwnCertificate } from "../src/rocketmq-grpc/own-certificate.js";

describe("a node's own certificate", () => {
  const defer = cleanups();

  it("has a list of addresses as a name only if that very list is in it, as of its last replacement", () => {
    const directory = scratchDirectory(defer);
    const keysNaming = (name) => {
      const conf = join(directory, "openssl.conf");
      writeFileSync(conf, `[own]\nsubjectAltName=@names\n[names]\nIP.1=10.0.0.1\nDNS.1=${name}\n`);
      const key = ["-newkey", "ed25519", "-nodes", "-keyout", join(directory, "key")];
      const args = ["req", "-x509", ...key, "-subj", "/CN=node", "-config", conf, "-extensions", "own"];
      return { cert: execFileSync("openssl", args, { stdio: "pipe", encoding: "utf8" }) };
    };
    const lists = ["10.0.0.1:10911,10.0.0.2:10911", "10.0.0.1:10911,10.0.0.3:10911"];
    let keys = keysNaming(lists[0]);
    const certificate = new OwnCertificate({ enforced: true, certificates: "ignored", keys: () => keys });
    expect(lists.map((list) => certificate.hasName(list))).to.deep.equal([true, false]);
    keys = keysNaming(lists[1]);
    expect(lists.map((list) => certificate.hasName(list))).to.deep.equal([false, true]);
  });
});
