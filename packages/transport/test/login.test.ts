import { GateDefinition, NameServerDefinition } from "@ordomq/protocol";
import { expect } from "chai";
import { cleanups, failureOf, until } from "../../../test/support/basics.js";
import { GrpcNetwork, GrpcServer } from "../src/index.js";

describe("a slow login", () => {
  const defer = cleanups();

  it("continues when a call that waits for it times out", async () => {
    const server = new GrpcServer({ warn() {}, error() {} });
    const network = new GrpcNetwork({ tls: null, login: { accessKey: "shop", secret: "secret", mutual: false } });
    defer(() => (network.close(), server.close()));
    const { getCluster } = NameServerDefinition.methods;
    const challenges = [];
    server.unary(GateDefinition.methods.challenge, () => new Promise((answer) => challenges.push(answer)));
    server.unary(GateDefinition.methods.login, () => ({ proof: new Uint8Array() }));
    server.unary(getCluster, () => ({ groups: [] }));
    const address = `127.0.0.1:${await server.listen({ host: "127.0.0.1", port: 0 }, "listenPort")}`;

    const longCall = network.call(address, getCluster, {}, 60_000);
    const answer = await until("the login has begun", () => challenges[0]);
    expect((await failureOf(network.call(address, getCluster, {}, 1))).message).to.contain("no answer in time");
    answer({ nonce: new Uint8Array(32) });
    expect(await longCall).to.deep.equal({ groups: [] });
  });
});
