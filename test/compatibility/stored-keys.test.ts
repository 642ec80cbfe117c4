/** Reads the keys of the stores in test/fixtures, whose own indexes know no order keys, on a real broker. */
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, failureOf } from "../support/basics.js";
import { bodies } from "../support/orders.js";
import { ROOT } from "../support/processes.js";
import { withSamples } from "../support/samples.js";

describe("the order keys in a store that an earlier version wrote", () => {
  const defer = cleanups();

  for (const name of ["store-1", "store-1-log-5"]) {
    it(`${name} have their histories, which go on through a resize`, async () => {
      const { cwd, env, startAll, servers } = await withSamples(defer, "single");
      const fixture = join(ROOT, "test/fixtures", name);
      cpSync(join(fixture, "store"), join(cwd, "data/single/broker"), { recursive: true });
      env.ORDO_FILE_RESERVED_TIME = "1000000";
      const client = await startAll();
      const key = { topic: "orders", orderKey: "order-1" };
      const read = async (after?) => {
        const messages = [];
        for await (const message of client.readKey({ ...key, after })) messages.push(message);
        return messages;
      };
      const { queues } = JSON.parse(readFileSync(join(fixture, "contents.json"), "utf8")).contents;
      const stored = queues.flatMap(({ messages }) => messages.map((text) => JSON.parse(text)));
      const old = await read();
      const logs = [...servers.values()].map(({ stdout }) => stdout).join("");
      expect(logs).not.to.contain("the index is missing");
      expect(logs).to.contain("the index has the format of another release");
      expect(bodies(old)).to.deep.equal(["event 1", "event 5"]);
      expect(stored.map(([, messageId]) => messageId)).to.include.members(old.map(({ messageId }) => messageId));
      expect(await client.lastMessage(key)).to.deep.equal(old[1]);
      expect(bodies(await client.admin.findMessages({ topic: "orders", key: "order-1" }))).to.deep.equal(bodies(old));

      // The fixture's master has a slave, which would hold back the log format that a resize needs.
      await client.admin.removeNode({ nodeId: "n1" });
      const producer = client.producer();
      const upgraded = await producer.send({ ...key, body: "upgraded" });
      await client.admin.resizeTopic({ topic: "orders", queues: 5 });
      const resized = await producer.send({ ...key, body: "resized" });
      expect(bodies(await read(old[0].position))).to.deep.equal(["event 5", "upgraded", "resized"]);
      expect(bodies(await read(upgraded.position))).to.deep.equal(["resized"]);
      expect(await client.lastMessage(key)).to.include(resized);
      const foreign = old[0].position.replace(/\d{3}$/, "999");
      expect(await failureOf(read(foreign))).to.include({ code: "INVALID_ARGUMENT" });
    });
  }
});
