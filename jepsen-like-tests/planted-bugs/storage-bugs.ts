/** Bugs to plant in the store, the indexes, the clocks and retention. */
import type { Bug } from "./bug.js";

export const STORAGE_BUGS: readonly Bug[] = [
  {
    name: "ack before fsync",
    file: "commitlog/src/segment.ts",
    right: "await file.write(this.#end.position, chunks);\n      await file.sync();",
    wrong: "await file.write(this.#end.position, chunks);",
  },
  {
    name: "no fsync of a directory",
    file: "commitlog/src/envelope.ts",
    right: "await disk.syncDirectory(dirname(path));",
    wrong: "",
  },
  {
    name: "delivery before commit",
    file: "broker/src/replication/replica.ts",
    right: "this.#repair === null ? this.#raft.readableIndex : 0",
    wrong:
      'this.#repair !== null ? 0 : this.status.role === "leader" ? this.status.durableIndex : this.#raft.readableIndex',
  },
  {
    name: "no checksum on read",
    file: "commitlog/src/frame.ts",
    right: "kind === undefined || bytes.readUInt32LE(at + 4) !== crc32(data)",
    wrong: "kind === undefined",
  },
  {
    name: "batches of one entry overwrite a look-up key",
    workload: "look-ups",
    file: "broker/src/storage/indexes/lookup-index.ts",
    right: "this.#table.append(key,",
    wrong: "this.#table.put(key,",
  },
  {
    name: "no scrub",
    file: "broker/src/replication/scrubber.ts",
    right: "if (context.config.scrubBytesPerSecond > 0) this.#stepAfter(PAUSE_MS);",
    wrong: "",
  },
  {
    name: "a search by time is one batch late",
    workload: "resets",
    file: "broker/src/storage/message-reader.ts",
    right: "batch.timeMs) >= at.value",
    wrong: "batch.timeMs) > at.value",
  },
  {
    name: "a look-up misses what is not flushed",
    workload: "look-ups",
    file: "broker/src/storage/lookups.ts",
    right: "reader.withFlushedIndex(",
    wrong: "reader.withIndex(",
  },
  {
    name: "timestamps stay ahead of corrected clocks",
    workload: "look-ups",
    file: "broker/src/replication/peers/majority-clock.ts",
    right: "lastMs - latest > TRANSIT_MS",
    wrong: "lastMs - latest > Infinity",
  },
  {
    name: "a search by time trusts wrong timestamps",
    workload: "look-ups",
    file: "broker/src/state/log-time.ts",
    right: "latestMs = Math.min(latestMs, toMs)",
    wrong: "latestMs = Math.max(latestMs, toMs)",
  },
  {
    name: "a delayed message's dedup key expires first",
    workload: "ordered",
    file: "broker/src/storage/indexes/indexes.ts",
    right: "{ timeMs, queueId, entryIndex }",
    wrong: "{ timeMs: 0, queueId, entryIndex }",
  },
  {
    name: "messages expire at half the retention time",
    workload: "ordered",
    file: "broker/src/retention/expiry.ts",
    right: "+ keepMs > nowMs",
    wrong: "+ keepMs / 2 > nowMs",
  },
  {
    name: "a snapshot holds a later state than its index",
    workload: "ordered",
    file: "broker/src/retention/replay-prefix.ts",
    right: "const checkpoint = state.save();",
    wrong: "const checkpoint = leadership.state.save();",
  },
  {
    name: "segments are deleted before the snapshot is saved",
    workload: "ordered",
    file: "commitlog/src/group-commit.ts",
    right: "await this.#metadata.saveSnapshot(snapshot);",
    wrong: "",
  },
];
