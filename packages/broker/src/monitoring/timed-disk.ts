import { type Disk, type DiskFile, overriding } from "@ordomq/commitlog";

/** Wraps a disk so that it reports the duration of each file sync, for the fsync latency metric. */
export function timedDisk(disk: Disk, onSync: (elapsedMs: number) => void): Disk {
  const timed = (file: DiskFile): DiskFile =>
    overriding(file, {
      async sync(): Promise<void> {
        const sinceMs = performance.now();
        await file.sync();
        onSync(performance.now() - sinceMs);
      },
    });
  return {
    ...disk,
    open: (path) => disk.open(path).then((file) => file && timed(file)),
    create: (path) => disk.create(path).then(timed),
  };
}
