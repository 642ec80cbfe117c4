import { Socket } from "node:net";
import { expect } from "chai";
import { ConnectionDrainer } from "../src/rocketmq-grpc/connection-drainer.js";
import { virtualTime } from "./support.js";

const socketFrom = (value) => Object.defineProperty(new Socket(), "remoteAddress", { value });

function setUp() {
  const { clock, pass } = virtualTime();
  let filter;
  const drainer = new ConnectionDrainer(clock, { setAcceptFilter: (given) => void (filter = given) });
  return { drainer, pass, accepts: (host) => filter(socketFrom(host)) };
}

describe("the connection drainer", () => {
  it("is due after 3 s without a leader in one stretch, and only while a client is connected", () => {
    const { drainer } = setUp();
    const socket = socketFrom("127.0.0.2");
    drainer.track(socket);
    const ticks = [true, true, false, true, true, true].map((leaderless) => drainer.tick(1000, leaderless));
    expect(ticks).to.deep.equal([false, false, false, false, false, true]);
    socket.emit("close");
    expect(drainer.tick(1000, true)).to.equal(false);
  });

  it("closes the clients' connections, and refuses only their hosts, for 2 s", async () => {
    const { drainer, pass, accepts } = setUp();
    const socket = socketFrom("127.0.0.2");
    drainer.track(socket);
    drainer.drain();
    await pass(1999);
    expect([socket.destroyed, accepts("127.0.0.2"), accepts("127.0.0.3")]).to.deep.equal([true, false, true]);
    await pass(1);
    expect(accepts("127.0.0.2")).to.equal(true);
  });

  it("accepts those hosts again as soon as there is a leader", () => {
    const { drainer, accepts } = setUp();
    drainer.track(socketFrom("127.0.0.2"));
    drainer.drain();
    drainer.tick(500, false);
    expect(accepts("127.0.0.2")).to.equal(true);
  });
});
