/** This module has V8 free the buffers that a broker reads from its disk while they are still cheap to free. */
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { type Disk, type DiskFile, overriding } from "@ordomq/commitlog";

export const BYTES_PER_COLLECTION = 8 * 1024 * 1024;

/**
 * Wraps a disk so that V8 collects its young generation after every few megabytes that are read.
 *
 * Delivering a backlog makes many large buffers and few objects, so the young generation is slow to fill. V8 counts the
 * dead buffers against the old generation's headroom meanwhile, and would free them with a full collection for every
 * 30 MB or so. Those took a quarter of the leader's time.
 */
export function collectingAfterReads(disk: Disk): Disk {
  let bytes = 0;
  const counted = (file: DiskFile): DiskFile =>
    overriding(file, {
      read(position, length): Promise<Buffer> {
        if ((bytes += length) >= BYTES_PER_COLLECTION) {
          bytes = 0;
          collectYoungGeneration();
        }
        return file.read(position, length);
      },
    });
  return { ...disk, open: (path) => disk.open(path).then((file) => file && counted(file)) };
}

let gc: unknown;

/** V8 gives its `gc` function only to the contexts that are created after the flag is set. */
function collectYoungGeneration(): void {
  if (gc === undefined) {
    setFlagsFromString("--expose-gc");
    gc = runInNewContext("gc");
  }
  if (typeof gc === "function") Reflect.apply(gc, undefined, [{ type: "minor" }]);
}
