import { encodeMembers, initialMembers } from "@ordomq/raft";
import { expect } from "chai";
import * as fc from "fast-check";
import { MemoryDisk } from "../../../jepsen-like-tests/src/virtual/memory-disk.js";
import { propertyRuns } from "../../../test/support/basics.js";
import { byteEdit } from "../../../test/support/mutate.js";
import { readCheckpoint } from "../src/checkpoint.js";
import { unwrap, wrap } from "../src/envelope.js";
import { readIdentities, StoreError, verifyStore } from "../src/index.js";
import { readSnapshot, writeSnapshot } from "../src/snapshot-file.js";
import { VoteFile } from "../src/vote-file.js";
import { append, CLUSTER_IDENTITY, entries, FIRST_SEGMENT, open, readAll } from "./support.js";

const SMALL = { segmentBytes: 600 };
const HARD_STATE = { term: 1, vote: "n1", recovering: false, repairTarget: null };
const CHECKPOINT = { point: { index: 5, term: 1 }, state: Buffer.from("the state") };
const SNAPSHOT = { index: 2, term: 1, decidedAt: 9, members: initialMembers(["n0"]), state: Buffer.from("earlier") };
const WRITTEN = entries(12).with(2, {
  index: 3,
  term: 1,
  kind: "members",
  data: Buffer.from(encodeMembers(SNAPSHOT.members)),
});

async function fullStore() {
  const disk = new MemoryDisk();
  const log = await open(disk, SMALL);
  await log.join(CLUSTER_IDENTITY, false);
  await log.write({ hardState: HARD_STATE, truncateFrom: null, entries: WRITTEN.slice(0, 6) });
  await append(log, WRITTEN.slice(6));
  await log.saveCheckpoint(CHECKPOINT);
  await log.close();
  return { disk, rootDirectory: "/store", logDirectory: "/store/commitlog" };
}

/** Null if the work fails as it may: with an error for the operator, which names a file. */
const unlessRefused = (work) =>
  work.catch((error) => {
    expect(error, error.stack).to.be.instanceOf(StoreError);
    expect(error.message).to.match(/^[^\n]*\/store/);
    return null;
  });

describe("commitlog: malformed files", () => {
  it("a single node's store with any files corrupted is refused, or has all that was written", async () => {
    const outcomes = new Set();
    const property = async (hits) => {
      const store = await fullStore();
      // A vote file that has lost its newer slot whole looks like a torn write, so the log's tail must not go with it.
      const paths = [...store.disk.names.keys()].filter((path) => hits.length === 1 || !path.endsWith("vote"));
      for (const [file, edit] of hits) store.disk.corrupt(paths[file % paths.length], edit);
      await unlessRefused(verifyStore(store));
      const log = await unlessRefused(open(store.disk, SMALL));
      const read = log && (await unlessRefused(readAll(log)));
      outcomes.add(read === null);
      if (log === null) return;
      expect([log.hardState, log.identity.clusterIdentity, log.lastIndex]).to.deep.equal([
        HARD_STATE,
        CLUSTER_IDENTITY,
        12,
      ]);
      expect([null, CHECKPOINT]).to.deep.include(await log.loadCheckpoint());
      expect([null, WRITTEN]).to.deep.include(read);
    };
    const hits = fc.array(fc.tuple(fc.nat(), byteEdit), { minLength: 1, maxLength: 3 });
    await fc.assert(fc.asyncProperty(hits, property), propertyRuns(300));
    expect(outcomes.size).to.equal(2);
  });

  it("a corrupted snapshot file is lost, and never read as another", async () => {
    const property = async (edit) => {
      const store = await fullStore();
      await writeSnapshot(store, SNAPSHOT);
      store.disk.corrupt(
        [...store.disk.names.keys()].find((path) => path.includes("start")),
        edit,
      );
      expect(["corrupt", SNAPSHOT]).to.deep.include(await readSnapshot(store));
    };
    await fc.assert(fc.asyncProperty(byteEdit, property), propertyRuns(100));
  });

  for (const [what, magic, pattern, read] of [
    ["identity", "OMQI", /identity/, readIdentities],
    ["vote file", "OMQV", /vote/, ({ disk }) => VoteFile.read(disk, "/store/ordo.vote")],
    ["checkpoint", "OMQC", /checkpoint/, readCheckpoint],
    ["snapshot file", "OMQB", /start/, (store) => readSnapshot(store)],
    ["segment's header", "OMQL", new RegExp(`^${FIRST_SEGMENT}$`), verifyStore],
    ["segment's map", "OMQS", /\.map$/, async ({ disk }) => readAll(await open(disk, SMALL))],
  ]) {
    it(`nonsense under a valid checksum in the ${what} is read, or refused in plain words`, async () => {
      const property = async (edit) => {
        const store = await fullStore();
        if (magic === "OMQB") await writeSnapshot(store, SNAPSHOT);
        const path = [...store.disk.names.keys()].find((each) => pattern.test(each));
        store.disk.corrupt(path, (bytes) => {
          const edited = wrap(magic, edit(unwrap(magic, bytes, path)));
          return Buffer.concat([edited, bytes.subarray(edited.length)]);
        });
        const result = await unlessRefused(read(store));
        if (magic === "OMQS") expect([null, WRITTEN]).to.deep.include(result);
      };
      await fc.assert(fc.asyncProperty(byteEdit, property), propertyRuns(100));
    });
  }
});
