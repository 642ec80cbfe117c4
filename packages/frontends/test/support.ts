import { Metadata } from "@grpc/grpc-js";
import { VirtualCluster } from "../../../test/support/virtual-cluster.js";
import { Caller } from "../src/rocketmq-grpc/caller.js";

/** A clock that moves only when the test calls `pass`. */
export function virtualTime() {
  const world = new VirtualCluster(1);
  return { clock: world.spawn("node").environment.clock, pass: (ms) => world.pass(ms) };
}

export function callerOf(clock, headers = {}, deadlineInMs = 3000) {
  const metadata = new Metadata();
  for (const [name, value] of Object.entries({ "x-mq-client-id": "host@1", "x-mq-language": "JAVA", ...headers }))
    metadata.set(name, value);
  const getDeadline = () => clock.wallNow() + deadlineInMs;
  const call = { metadata, cancelled: false, getDeadline, getPeer: () => "127.0.0.1:1" };
  return new Caller(clock, call, Object.create(null), false);
}
