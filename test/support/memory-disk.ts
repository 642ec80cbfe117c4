import { basename, dirname } from "node:path";

const SECTOR = 512;

function resized(bytes, length) {
  const copy = Buffer.alloc(length);
  bytes.copy(copy);
  return copy;
}

/**
 * A disk that keeps only what it was told to sync. At a power cut each unsynced sector, file length and directory
 * change survives or not, independently. Like Linux, it forgets that pages are dirty when their fsync fails.
 */
export class MemoryDisk {
  names = new Map();
  durableNames = new Map();
  /** The number of operations after which the disk stops answering. */
  dieAfter = Infinity;
  failSyncs = false;
  syncs = 0;
  openFiles = 0;
  #boot = 0;
  #onDeath = () => {};
  #pause;

  /** `pause` is awaited before each operation, and so decides how concurrent operations interleave. */
  constructor(pause = () => Promise.resolve()) {
    this.#pause = pause;
  }

  /** Resolves when `dieAfter` runs out. */
  death() {
    return new Promise((resolve) => (this.#onDeath = resolve));
  }

  /** The process dies, and the page cache lives on. */
  kill() {
    this.#boot++;
    this.dieAfter = Infinity;
    this.openFiles = 0;
  }

  powerCut(random) {
    this.kill();
    for (const path of new Set([...this.names.keys(), ...this.durableNames.keys()])) {
      if (random() < 0.5) this.#keepName(path);
    }
    this.names = new Map(this.durableNames);
    for (const file of new Set(this.names.values())) {
      const [shorter, longer] = [file.durable.length, file.cached.length].toSorted((a, b) => a - b);
      const length = [shorter, longer, shorter + Math.floor(random() * (longer - shorter))][Math.floor(random() * 3)];
      this.#flush(file, length, () => random() < 0.7);
      file.cached = Buffer.from(file.durable);
    }
  }

  damage(path, change) {
    const file = this.names.get(path);
    file.durable = change(Buffer.from(file.cached));
    file.cached = Buffer.from(file.durable);
  }

  contents() {
    return new Map([...this.names].map(([path, file]) => [path, file.cached.toString("hex")]));
  }

  #flush(file, length, survives) {
    file.durable = resized(file.durable, length);
    for (const sector of file.dirty) {
      const at = sector * SECTOR;
      if (at < Math.min(length, file.cached.length) && survives()) file.cached.copy(file.durable, at, at, at + SECTOR);
    }
    file.dirty.clear();
  }

  #keepName(path) {
    if (this.names.has(path)) this.durableNames.set(path, this.names.get(path));
    else this.durableNames.delete(path);
  }

  async #operate(action, boot = this.#boot) {
    await this.#pause();
    if (boot === this.#boot && this.dieAfter-- > 0) return action();
    if (boot === this.#boot) this.#onDeath();
    return new Promise(() => {});
  }

  #handle(file) {
    const boot = this.#boot;
    let closed = false;
    const operate = (action) => (closed ? Promise.reject(new Error("EBADF")) : this.#operate(action, boot));
    this.openFiles++;
    return {
      size: () => operate(() => file.cached.length),
      read: (position, length) => operate(() => Buffer.from(file.cached.subarray(position, position + length))),
      write: (position, chunks) =>
        operate(() => {
          const bytes = Buffer.concat(chunks);
          const end = position + bytes.length;
          if (end > file.cached.length) file.cached = resized(file.cached, end);
          bytes.copy(file.cached, position);
          for (let sector = Math.floor(position / SECTOR); sector * SECTOR < end; sector++) file.dirty.add(sector);
        }),
      truncate: (length) => operate(() => void (file.cached = resized(file.cached, length))),
      sync: () =>
        operate(() => {
          this.syncs++;
          if (!this.failSyncs) return this.#flush(file, file.cached.length, () => true);
          file.dirty.clear();
          throw new Error("EIO: i/o error, fdatasync");
        }),
      close: () =>
        operate(() => {
          closed = true;
          this.openFiles--;
        }),
    };
  }

  makeDirectory() {
    return this.#operate(() => {});
  }

  syncDirectory(directory) {
    return this.#operate(() => {
      const paths = [...this.names.keys(), ...this.durableNames.keys()];
      for (const path of paths) if (dirname(path) === directory) this.#keepName(path);
    });
  }

  list(directory) {
    const paths = () => [...this.names.keys()].filter((path) => dirname(path) === directory);
    return this.#operate(() => paths().map((path) => basename(path)));
  }

  open(path) {
    return this.#operate(() => (this.names.has(path) ? this.#handle(this.names.get(path)) : null));
  }

  create(path) {
    return this.#operate(() => {
      this.names.set(path, { cached: Buffer.alloc(0), durable: Buffer.alloc(0), dirty: new Set() });
      return this.#handle(this.names.get(path));
    });
  }

  rename(from, to) {
    return this.#operate(() => {
      this.names.set(to, this.names.get(from));
      this.names.delete(from);
    });
  }

  remove(path) {
    return this.#operate(() => void this.names.delete(path));
  }
}
