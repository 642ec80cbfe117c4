import { type Disk, type DiskFile, overriding } from "@ordomq/commitlog";

/** The same disk, which reports how long each sync of a file takes. */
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
