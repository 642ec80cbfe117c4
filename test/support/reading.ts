/** Runs `client.readTopic` in virtual-time tests. */

/** Iterates until the reader ends, or has given `max` messages. */
export async function take(reader, max = Infinity) {
  const messages = [];
  for await (const message of reader) if (messages.push(message) >= max) break;
  return messages;
}

/** The bodies of each order key, in the order of the list. */
export function byKey(messages) {
  const lists = {};
  for (const { orderKey, body } of messages) (lists[orderKey] ??= []).push(body.toString());
  return lists;
}

/** Starts a reader of "orders" in a process of its own. `ended` resolves with the error that ends it, if any. */
export async function startReading(cluster, options = {}, name = "reader") {
  const client = await cluster.connect(name);
  const [got, errors] = [[], []];
  const reader = client.readTopic({ topic: "orders", onError: (error) => errors.push(error), ...options });
  await cluster.run(reader.ready());
  let failure;
  const ended = (async () => {
    for await (const message of reader) got.push(message);
  })().catch((error) => (failure = error));
  const untilCount = async (count) => {
    await cluster.until(`${name} has ${count} messages`, () => got.length >= count || failure);
    if (got.length < count) throw failure;
  };
  return { client, reader, got, errors, ended, untilCount };
}
