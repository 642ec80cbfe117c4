/** Tests that an archive gives back what it was built from, and that no damage to it yields a wrong answer. */
import { encodeRecord, FIELD } from "@ordomq/protocol";
import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { ArchiveBuilder } from "../src/storage/archive/archive-builder.js";
import { ArchiveUnavailable } from "../src/storage/archive/archive-files.js";
import { signatureOf } from "../src/storage/archive/archive-format.js";
import { ArchiveReader } from "../src/storage/archive/archive-reader.js";

const batchArbitrary = fc.record({
  keys: fc.array(fc.nat(20), { minLength: 1, maxLength: 4 }),
  isLetter: fc.boolean(),
});
const queuesArbitrary = fc.array(fc.array(batchArbitrary, { maxLength: 250, size: "max" }), {
  minLength: 1,
  maxLength: 3,
});

async function build(queues) {
  const builder = new ArchiveBuilder("1-1-a", 7);
  const [data, batches] = [[signatureOf("data")], []];
  for (const [queueId, specs] of queues.entries()) {
    let offset = 2 ** 40;
    for (const [i, { keys, isLetter }] of specs.entries()) {
      const header = (key, n) => ({
        messageId: `${queueId}/${offset + n}`,
        orderKey: `k${key}`,
        bornAtMs: 1,
        keys: [],
        properties: {},
      });
      const records = Buffer.concat(keys.map((key, n) => encodeRecord(header(key, n), "body")));
      const origin = isLetter ? { topic: "t", instance: "", queueId, offset, attempts: 1, reason: "é" } : undefined;
      const batch = { offset, count: keys.length, entryIndex: 1 + 3 * i + queueId, timeMs: i, latestMs: i + 1 };
      data.push(...builder.addBatch(batch, { records, origin }));
      batches.push({ ...batch, queueId, keys, records, origin });
      offset += keys.length;
    }
    builder.endQueue({ firstOffset: 2 ** 40, endOffset: offset, endBytes: builder.position });
  }
  const index = [];
  for await (const pages of builder.indexFile("t", async () => {})) index.push(...pages);
  const files = { "1-1-a.data": Buffer.concat(data), "1-1-a.index": Buffer.concat(index) };
  const archive = { name: "1-1-a", indexBytes: files["1-1-a.index"].length, dataBytes: files["1-1-a.data"].length };
  const read = async (_archive, { name }, { position, length }, verify) =>
    verify(files[name].subarray(position, position + length)) ?? Promise.reject(new ArchiveUnavailable("corrupt"));
  return { files, archive, batches, reader: new ArchiveReader({ read }) };
}

async function expectAnswers({ archive, batches, reader }, probe) {
  const { queueId, offset, count, keys } = batches[probe % batches.length];
  const found = await reader.batchesFrom([archive], queueId, offset + (probe % count), 200);
  const following = batches.filter((each) => each.queueId === queueId && each.offset >= offset).slice(0, 200);
  expect(
    (await reader.read(found)).map((slice) => [slice.firstOffset, slice.records, slice.origin?.offset]),
  ).to.deep.equal(following.map((each) => [each.offset, each.records, each.origin?.offset]));
  const entriesWith = async (type, text) =>
    (await reader.index.batchesWith(archive, type, Buffer.from(text))).map(({ entryIndex }) => entryIndex);
  const ofKey = batches.filter((each) => each.keys.includes(keys[0])).map(({ entryIndex }) => entryIndex);
  expect(await entriesWith(FIELD.orderKey, `k${keys[0]}`)).to.deep.equal(ofKey.toSorted((a, b) => a - b));
  expect(await entriesWith(FIELD.messageId, `${queueId}/${offset}`)).to.deep.equal([following[0].entryIndex]);
  expect(await entriesWith(FIELD.key, `k${keys[0]}`)).to.deep.equal([]);
}

describe("an archive", () => {
  const filled = queuesArbitrary.filter((queues) => queues.flat().length > 0);

  it("finds each batch by its offsets, ids and keys", async () => {
    const property = async (queues, probes) => {
      const built = await build(queues);
      for (const probe of probes) await expectAnswers(built, probe);
    };
    await fc.assert(fc.asyncProperty(filled, fc.array(fc.nat(), { minLength: 3 }), property), propertyRuns(25));
  });

  it("gives the right answer or none, whichever byte is wrong", async () => {
    let noticed = 0;
    const property = async (queues, name, at, probe) => {
      const built = await build(queues);
      built.files[name][at % built.files[name].length] ^= 0x10;
      await expectAnswers(built, probe).catch((error) =>
        error instanceof ArchiveUnavailable ? noticed++ : Promise.reject(error),
      );
    };
    const names = fc.constantFrom("1-1-a.data", "1-1-a.index");
    await fc.assert(fc.asyncProperty(filled, names, fc.nat(), fc.nat(), property), propertyRuns(50));
    expect(noticed).to.be.above(10);
  });
});
