import { type Disk, type DiskFile, overriding } from "@ordomq/commitlog";

/**
 * Wraps a disk so that it reports the duration of each file sync, for the fsync latency metric. The writes that a sync
 * covers count toward it, because with O_DSYNC it is they that wait for the disk.
 */
export function timedDisk(disk: Disk, onSync: (elapsedMs: number) => void): Disk {
  const timed = (file: DiskFile): DiskFile => {
    let writingMs = 0;
    return overriding(file, {
      async write(position, chunks): Promise<void> {
        const sinceMs = performance.now();
        await file.write(position, chunks);
        writingMs += performance.now() - sinceMs;
      },
      async sync(): Promise<void> {
        const sinceMs = performance.now();
        await file.sync();
        onSync(writingMs + performance.now() - sinceMs);
        writingMs = 0;
      },
    });
  };
  return {
    ...disk,
    open: (path) => disk.open(path).then((file) => file && timed(file)),
    create: (path) => disk.create(path).then(timed),
  };
}
