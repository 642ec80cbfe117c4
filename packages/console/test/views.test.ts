import { expect } from "chai";
import { OrdoError } from "../../protocol/src/index.js";
import { VIEWS } from "../src/api/views.js";
import { rejectionOf } from "./support.js";

const timeSeries = { of: (_name, current) => [[0, current]] };
const view = (name, admin, input = {}) => VIEWS[name].run({ account: null, client: { admin }, timeSeries }, input);
const denied = () => Promise.reject(new OrdoError("PERMISSION_DENIED", "admins only"));
const range = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);

/** An admin client for one topic. Queue `n` holds the offsets in `queues[n]`, and a read returns up to 7 messages. */
function topicWith(queues, body = Buffer.from("paid")) {
  const storedAt = (queueId, offset) => offset * 10 + queueId;
  return {
    topicRoute: async () => ({ shards: [{ brokerName: "shop", readQueues: queues.length }] }),
    topicStatus: async () =>
      queues.map(([minOffset, maxOffset], queueId) => ({ brokerName: "shop", queueId, minOffset, maxOffset })),
    readMessages: async ({ queueId, offset = 0, from = 0, max }) =>
      range(...queues[queueId])
        .map((each) => ({ queueId, offset: each, storedAtMs: storedAt(queueId, each), body }))
        .filter((message) => message.offset >= offset && message.storedAtMs >= from)
        .slice(0, from > 0 ? max : Math.min(max, 7)),
  };
}

describe("the console's view of", () => {
  it("a broadcasting consumer group counts each queue's backlog once, for its slowest instance", async () => {
    const rows = [
      [0, "a", 100],
      [0, "b", 70],
      [1, "a", 0],
      [1, "b", 5],
    ];
    const admin = {
      consumerProgress: async () =>
        rows.map(([queueId, instance, backlogBytes]) => ({ topic: "t", queueId, instance, backlogBytes })),
      connections: async () => ({ consumers: [] }),
      deadLetterBacklog: async () => [],
    };
    expect((await view("group", admin, { group: "caches" })).backlogBytes).to.equal(105);
  });

  describe("the cluster", () => {
    const node = (nodeId, role, term) => ({ brokerName: "shop", clusterName: "c", nodeId, role, term });

    it("names the leader of the newest term, and shows lag only for members that answer it", async () => {
      const members = [
        { nodeId: "n0", reachable: false, lag: 99 },
        { nodeId: "n1", reachable: true, lag: 0 },
        { nodeId: "n2", reachable: true, lag: 3, role: "readReplica" },
      ];
      const [shop] = await view("cluster", {
        clusterList: async () => [node("n0", "leader", 1), node("n1", "leader", 2), node("n2", "learner", 2)],
        raftStatus: async () => [{ members }],
        brokerStatus: async () => [{ nodeId: "n1", status: { writable: false } }],
      });
      expect(shop).to.include({ leaderId: "n1", term: 2, writable: false });
      expect(shop.nodes.map(({ lag }) => lag)).to.deep.equal([null, 0, 3]);
      expect(shop.nodes[2].role).to.equal("readReplica");
    });

    it("still shows the roles to an account that is not an admin", async () => {
      const admin = { clusterList: async () => [node("n0", "leader", 1)], raftStatus: denied, brokerStatus: denied };
      const [{ nodes }] = await view("cluster", admin);
      expect(nodes[0]).to.include({ role: "leader", lag: null, disk: null });
    });
  });

  describe("topics", () => {
    const listed = (topic, incompleteOn = []) => ({ topic, incompleteOn });

    it("filters and pages the list, hides dead-letter topics, and asks only about the rows shown", async () => {
      const asked = [];
      const admin = {
        topicList: async () =>
          ["%DLQ%orders", "other", ...range(0, 30).map((i) => `Orders-${i}`)].map((t) => listed(t)),
        topicStatus: async ({ topic }) => (asked.push(topic), [{ minOffset: 2, maxOffset: 9 }]),
      };
      const { rows, ...paging } = await view("topics", admin, { filter: " orders ", page: "7" });
      expect(paging).to.deep.equal({ total: 30, page: 1, pages: 2 });
      expect(asked).to.deep.equal(range(25, 30).map((i) => `Orders-${i}`));
      expect(rows[0]).to.include({ topic: "Orders-25", messages: 7, rate: null });
    });

    it("tolerates missing queues only for a topic whose creation was interrupted", async () => {
      const admin = { topicList: async () => [listed("half", ["shop"]), listed("whole")], topicStatus: denied };
      expect((await view("topic", admin, { topic: "half" })).queues).to.deep.equal([]);
      expect((await rejectionOf(view("topic", admin, { topic: "whole" }))).code).to.equal("PERMISSION_DENIED");
      expect((await rejectionOf(view("topic", admin, { topic: "none" }))).code).to.equal("TOPIC_NOT_FOUND");
    });

    it("names the field of a bad request", async () => {
      const error = await rejectionOf(view("topics", {}, { page: "-1" }));
      expect([error.code, error.message.split(":")[0]]).to.deep.equal(["INVALID_ARGUMENT", "page"]);
    });
  });

  describe("a consumer group", () => {
    it("sums the lag, and says what a failing message would block", async () => {
      const modes = { a: true, b: "key", c: false };
      const admin = {
        consumerProgress: async () =>
          ["a", "b", "c", "d"].map((topic) => ({ topic, lag: 2, lagIsExact: topic !== "d" })),
        connections: async () => ({ consumers: Object.entries(modes).map(([topic, orderly]) => ({ topic, orderly })) }),
        deadLetterBacklog: async () => [],
      };
      const billing = await view("group", admin, { group: "billing" });
      expect(billing).to.include({ lag: 8, lagIsExact: false });
      expect(billing.queues.map(({ blocks }) => blocks)).to.deep.equal(["queue", "key", "nothing", "unknown"]);
    });

    it("is not found without progress, consumers or dead letters", async () => {
      const admin = {
        consumerProgress: async () => [],
        connections: async () => ({ consumers: [] }),
        deadLetterBacklog: async () => [],
      };
      expect((await rejectionOf(view("group", admin, { group: "billing" }))).code).to.equal("GROUP_NOT_FOUND");
    });
  });

  describe("messages", () => {
    it("collects 50 from an offset over several reads, each with the start of its body", async () => {
      const admin = topicWith([[0, 80]], Buffer.alloc(1000));
      const { found, next } = await view("messages", admin, { topic: "t", by: "offset", offset: "5" });
      expect([found.map(({ offset }) => offset), next]).to.deep.equal([range(5, 55), "55"]);
      expect([found[0].bodyBytes, Buffer.from(found[0].head, "base64").length]).to.deep.equal([1000, 160]);
    });

    it("merges the queues in a search by time, and refuses a topic with over 256 queues", async () => {
      const input = { topic: "t", by: "time", fromMs: "10" };
      const { found } = await view("messages", topicWith(range(0, 10).map(() => [0, 80])), input);
      expect(found.map(({ storedAtMs }) => storedAtMs)).to.deep.equal(range(10, 60));
      const error = await rejectionOf(view("messages", topicWith(range(0, 257).map(() => [0, 0])), input));
      expect(error.code).to.equal("LIMIT_EXCEEDED");
    });

    it("pages by time through a burst in one millisecond, though the queues' replies are cut short", async () => {
      const queues = [
        [0, 70],
        [0, 0],
        [3, 33],
      ];
      const admin = topicWith(queues);
      admin.readMessages = async ({ queueId, offset = 0 }) => {
        const rest = range(...queues[queueId]).filter((each) => each >= offset);
        const page = rest
          .slice(0, 20)
          .map((each) => ({ brokerName: "shop", queueId, offset: each, storedAtMs: 9, body: Buffer.of() }));
        return Object.assign(page, { next: rest.length > 20 ? "more" : undefined });
      };
      const places = [];
      let cursor;
      do {
        const { found, next } = await view("messages", admin, { topic: "t", by: "time", fromMs: "9", cursor });
        places.push(...found.map(({ queueId, offset }) => 100 * queueId + offset));
        cursor = next;
      } while (cursor !== undefined);
      expect(places).to.deep.equal([...range(0, 70), ...range(203, 233)]);
      const error = await rejectionOf(view("messages", admin, { topic: "t", by: "time", cursor: "{" }));
      expect(error.code).to.equal("INVALID_ARGUMENT");
    });

    it("ends a search by offset at the last message", async () => {
      const input = { topic: "t", by: "offset", offset: "5", cursor: "30" };
      const { found, next } = await view("messages", topicWith([[0, 80]]), input);
      expect([found.map(({ offset }) => offset), next]).to.deep.equal([range(30, 80), undefined]);
    });

    it("does not show the next message in place of one that has expired", async () => {
      const at = (offset) => view("message", topicWith([[3, 5]]), { topic: "t", queueId: "0", offset });
      expect((await at("3")).offset).to.equal(3);
      expect((await rejectionOf(at("2"))).code).to.equal("MESSAGE_NOT_FOUND");
    });
  });

  describe("dead letters", () => {
    it("pages from the newest to the oldest that has not expired", async () => {
      const pageAt = (page) => view("deadLetters", topicWith([[10, 40]]), { group: "billing", page });
      const pages = [await pageAt("0"), await pageAt("1")];
      expect(pages[1]).to.include({ total: 30, page: 1, pages: 2 });
      expect(pages.flatMap(({ rows }) => rows.map(({ offset }) => offset))).to.deep.equal(range(10, 40).toReversed());
    });
  });
});
