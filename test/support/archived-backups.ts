/** Sets up a virtual broker group whose messages move to archives, and backs it up to simulated disks. */
import { updateBackup } from "@ordomq/broker";
import { MemoryDisk } from "../../jepsen-like-tests/src/virtual/memory-disk.js";
import { MemoryFile } from "../../jepsen-like-tests/src/virtual/memory-file.js";
import { VirtualCluster } from "./virtual-cluster.js";

const ARCHIVING = { fileReservedTime: 0.001, deleteWhen: "*", cleanResourceInterval: 500, scrubBytesPerSecond: 0 };
/** After this long, every full segment has left the log. */
const ARCHIVED_AFTER_MS = 8000;

export const backupOn = () => ({ disk: new MemoryDisk(), rootDirectory: "/backup", logDirectory: "/backup/commitlog" });
export const filesOf = ({ disk }, pattern) => [...disk.names.keys()].filter((path) => pattern.test(path));

export function flipByte(disk, path) {
  disk.corrupt(path, (bytes) => ((bytes[bytes.length >> 1] ^= 1), bytes));
}

/** The same store on a disk of its own, where all of it is durable. */
export function copyOf(location) {
  const disk = new MemoryDisk();
  for (const [path, { content }] of location.disk.names) {
    disk.names.set(path, new MemoryFile());
    disk.corrupt(path, () => Buffer.from(content));
  }
  // Every name that survives a power cut is durable.
  disk.powerCut(() => 0);
  return { ...location, disk };
}

/** The topic "orders" keeps its messages for ever. `sent` has their numbers. */
export async function archivedOrders(settings = {}, seed = 1, nodes = 3) {
  const cluster = await VirtualCluster.start({ settings: { ...ARCHIVING, ...settings }, seed, nodes });
  await cluster.createTopic("orders", { queues: 1, retentionMs: "forever" });
  const usualProducer = cluster.client.producer();
  const sent = [];
  const sendFromTask = async (count, producer = usualProducer) => {
    for (let i = 0; i < count; i++) {
      await producer.send({ topic: "orders", body: `${sent.length}`.padEnd(10_000) });
      sent.push(sent.length);
    }
  };
  /** Each round fills two segments, and waits until they are archived. */
  const fillFromTask = async (rounds = 1) => {
    for (let i = 0; i < rounds; i++) {
      await sendFromTask(14);
      await new Promise((resolve) => cluster.schedule(ARCHIVED_AFTER_MS, resolve));
    }
  };
  let backups = 0;
  /** Resolves with undefined if `until` resolves first. `through` can stand between the backup and the leader. */
  const backUp = async (
    location,
    { brokerName = "shop", until = new Promise(() => {}), ...options } = {},
    through = (source) => source,
  ) => {
    const source = through(await cluster.admin("backupSource", { brokerName }));
    const usual = { segmentBytes: 65_536, newStoreId: `backup-${++backups}`, withoutBucketData: false };
    return cluster.run(Promise.race([updateBackup(source, { ...location, ...usual, ...options }), until]));
  };
  return {
    cluster,
    sent,
    backUp,
    fillFromTask,
    /** A leader serves trimmed entries for as long as it has them in memory. */
    restartFromTask: () => Promise.all(cluster.nodes.map((node) => (node.kill(), node.start()))),
    fill: () => cluster.run(fillFromTask()),
    send: (count, producer?) => cluster.run(sendFromTask(count, producer)),
    admin: (call, options = {}) => cluster.admin(call, options),
    readBack: async () => (await cluster.bodies()).map(Number),
  };
}
