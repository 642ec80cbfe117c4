// An event-sourced order service: two writers race on the same orders, a relay posts to a ledger, and a projection is
// rebuilt after a resize. docs/event-sourcing.md explains it.
import { isDeepStrictEqual } from "node:util";
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
const run = Date.now(); // each run gets topics of its own

const [orders, ledger] = [`orders-${run}`, `ledger-${run}`];
await client.admin.createTopic({ topic: orders, order: "strict", queues: 2, retentionMs: "forever" });
await client.admin.createTopic({ topic: ledger, order: "strict", queues: 2, retentionMs: "forever" });

const NO_ORDER = { status: "new", total: 0 };

function apply(order, event) {
  return event.type === "itemAdded" ? { ...order, total: order.total + event.price } : { ...order, status: event.type };
}

// A command looks at an order, and returns the events to append. It returns none to refuse.
const place = (prices) => (order) =>
  order.status === "new" ? [{ type: "placed" }, ...prices.map((price) => ({ type: "itemAdded", price }))] : [];
const pay = (order) => (order.status === "placed" ? [{ type: "paid", amount: order.total }] : []);
const refund = (order) => (order.status === "paid" ? [{ type: "refunded", amount: -order.total }] : []);

async function load(orderKey) {
  let order = NO_ORDER;
  let position = null;
  for await (const message of client.readKey({ topic: orders, orderKey })) {
    order = apply(order, JSON.parse(message.body));
    position = message.position;
  }
  return { order, position };
}

/** Resolves with true once the command's events are stored, or with false if the command refuses. */
async function execute(producer, orderKey, command) {
  for (let attempt = 1; ; attempt++) {
    const { order, position } = await load(orderKey);
    const messages = command(order).map((event) => ({ topic: orders, orderKey, body: JSON.stringify(event) }));
    if (messages.length === 0) return false;
    messages[0].expectedPosition = position;
    try {
      await producer.sendBatch(messages);
      return true;
    } catch (error) {
      if (error.code !== "POSITION_CONFLICT" || attempt === 10) throw error;
    }
  }
}

await client.pushConsumer({ group: `posting-${run}`, topic: orders }, (message, { emit }) => {
  const { amount } = JSON.parse(message.body);
  if (amount !== undefined) emit({ topic: ledger, orderKey: message.orderKey, body: JSON.stringify({ amount }) });
});

/** Brings a projection up to the topic's present end. Without a projection to start from, it builds a new one. */
async function project({ byId = new Map(), cursor } = {}) {
  const reader = client.readTopic({ topic: orders, cursor, follow: false });
  for await (const { orderKey, body } of reader) {
    byId.set(orderKey, apply(byId.get(orderKey) ?? NO_ORDER, JSON.parse(body)));
  }
  return { byId, cursor: reader.cursor };
}

// The two writers know nothing of each other, as if they were two processes. Each tries every command.
const writers = [client.producer(), client.producer()];
const ids = Array.from({ length: 20 }, (_, i) => `order-${i}`);

async function race(name, orderKeys, command) {
  const results = await Promise.all(orderKeys.flatMap((id) => writers.map((writer) => execute(writer, id, command))));
  const accepted = results.filter(Boolean).length;
  console.log(`${name}: ${accepted} accepted, ${results.length - accepted} refused`);
}

await race("place", ids, place([30, 12]));
const running = await project();

await Promise.all([client.admin.resizeTopic({ topic: orders, queues: 8 }), race("pay", ids, pay)]);
await race("refund", ids.slice(0, 5), refund);

const last = await client.lastMessage({ topic: orders, orderKey: "order-0" });
console.log("order-0 was last", JSON.parse(last.body).type);

const rebuilt = await project();
const caughtUp = await project(running);

const count = (status) => [...rebuilt.byId.values()].filter((order) => order.status === status).length;
console.log(`rebuilt: ${count("paid")} paid, ${count("refunded")} refunded`);
console.log("the same as the projection that caught up:", isDeepStrictEqual(rebuilt.byId, caughtUp.byId));

// The relay may still be at work, so this reader follows the ledger until it has as many entries as it should.
let missing = count("paid") + 2 * count("refunded");
let balance = 0;
for await (const { body } of client.readTopic({ topic: ledger })) {
  balance += JSON.parse(body).amount;
  if (--missing === 0) break;
}
console.log("ledger balance:", balance);
await client.close();
