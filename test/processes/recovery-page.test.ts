/**
 * Runs the code for a blocked key from docs/recovery.md against real brokers. The scenarios run the rest of the page.
 */
import { expect } from "chai";
import { cleanups } from "../support/basics.js";
import { startCluster } from "../support/processes.js";
import { page } from "../support/recovery-page.js";

describe("the manual's code for a blocked key (long)", () => {
  const defer = cleanups();

  it("stores the key's messages once and in order, after their sends failed for lack of a majority", async () => {
    const { cluster, client } = await startCluster(defer);
    await client.admin.createTopic({ topic: "orders", queues: 1, order: "strict" });
    const producer = client.producer({ deadlineMs: 3000 });
    const bodies = Array.from({ length: 200 }, (_, i) => `${i}`);
    const [first, ...later] = bodies.map((body) => ({ topic: "orders", orderKey: "order-17", body }));
    expect(await page.sendInOrder(client, producer, [first])).to.deep.equal([]);

    const leader = await cluster.leader(client);
    const followers = cluster.brokers.filter((broker) => broker !== leader);
    await Promise.all(followers.map((follower) => follower.stop("SIGKILL")));
    const failures = await page.sendAll(producer, later);
    expect(failures).to.have.length(later.length);

    await cluster.start(followers);
    await cluster.leader(client);
    expect(await page.resendInOrder(client, producer, failures)).to.deep.equal([]);
    const stored = await client.admin.readMessages({ topic: "orders", queueId: 0, from: "first", max: 1000 });
    expect(stored.map(({ body }) => `${body}`)).to.deep.equal(bodies);
  });
});
