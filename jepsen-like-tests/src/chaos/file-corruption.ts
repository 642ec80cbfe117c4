/** Corrupts real files for the faults `damage` and `damage-archive` of `ordo chaos`. */
import { open, readdir, rm } from "node:fs/promises";
import { join, relative } from "node:path";
import { BLOCK_BYTES } from "@ordomq/commitlog";
import { errnoCode } from "@ordomq/terminal";
import { byteToCorrupt, fileToCorrupt } from "../nemesis/corruption.js";
import { oneOf, type Random } from "../util/random.js";

/** Corrupts one file of a store, and returns a description of what it did. */
export async function corruptAnyFile(store: string, running: boolean, random: Random): Promise<string> {
  const paths = (await readdir(store, { recursive: true })).map((name) => join(store, name));
  const path = fileToCorrupt(random, paths, running);
  return path === null ? "had nothing to damage" : corruptFileAt(store, path, random);
}

export async function corruptFileAt(store: string, path: string, random: Random): Promise<string> {
  const name = relative(store, path);
  const how = oneOf(random, ["flip", "flip", "zero", "truncate", "delete"] as const);
  if (how === "delete") {
    await rm(path, { force: true });
    return `${name} is deleted`;
  }
  const file = await open(path, "r+").catch((error: unknown) =>
    errnoCode(error) === "ENOENT" ? null : Promise.reject(error),
  );
  if (file === null) return `${name} has just expired`;
  try {
    const content = await file.readFile();
    const size = content.length;
    if (size === 0) return `${name} is empty already`;
    const at = byteToCorrupt(random, content);
    if (how === "truncate") {
      await file.truncate(at);
      return `${name} is cut from ${size} to ${at} bytes`;
    }
    if (how === "zero") {
      const start = at - (at % BLOCK_BYTES);
      await file.write(Buffer.alloc(Math.min(BLOCK_BYTES, size - start)), 0, undefined, start);
      return `${name} has a block of zeros at byte ${start}`;
    }
    const { buffer } = await file.read(Buffer.alloc(1), 0, 1, at);
    await file.write(Uint8Array.of(buffer.readUInt8(0) ^ (1 << Math.floor(random() * 8))), 0, 1, at);
    return `${name} has a bit flipped in byte ${at}`;
  } finally {
    await file.close();
  }
}
