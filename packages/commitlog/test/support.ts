import { MemoryDisk } from "../../../jepsen-like-tests/src/virtual/memory-disk.js";
import { CommitLog } from "../src/index.js";

export const FIRST_SEGMENT = "/store/commitlog/00000000000000000001.log";
export const CLUSTER_IDENTITY = {
  groupId: "g",
  clusterEpoch: 5,
  initialMembers: ["a", "b", "c"].map((id, i) => ({ nodeId: `n${i}`, storeId: `store-${id}` })),
};

export function open(disk, options = {}) {
  return CommitLog.open({
    disk,
    rootDirectory: "/store",
    logDirectory: "/store/commitlog",
    segmentBytes: 1 << 30,
    groupName: "shop",
    nodeId: "n0",
    newStoreId: "store-a",
    repairable: false,
    ...options,
  });
}

export function entry(index, term = 1, bytes = 100) {
  return { index, term, kind: bytes === 0 ? "noop" : "command", data: Buffer.alloc(bytes, `${index}/${term};`) };
}

export const entries = (count, bytes = 100) => Array.from({ length: count }, (_, i) => entry(i + 1, 1, bytes));
export const append = (log, batch) => log.write({ hardState: null, truncateFrom: null, entries: batch });

export async function readAll(log, maxBytes = 5000) {
  const all = [];
  while (all.length < log.lastIndex) all.push(...(await log.read(all.length + 1, maxBytes)));
  return all;
}

export const LOSE_ALL = () => 0.99;
export const flip = (at) => (bytes) => {
  bytes[at < 0 ? bytes.length + at : at] ^= 1;
  return bytes;
};

/** A store whose process was killed with these entries acknowledged. */
export async function killedStore(written = entries(10), options = {}) {
  const disk = new MemoryDisk();
  const log = await open(disk, options);
  await log.join(CLUSTER_IDENTITY, false);
  await log.write({
    hardState: { term: 1, vote: "n1", recovering: false, repairTarget: null },
    truncateFrom: null,
    entries: written,
  });
  disk.kill();
  return disk;
}
