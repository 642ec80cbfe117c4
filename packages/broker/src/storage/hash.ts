/** This is FNV-1a, with the finalizer of MurmurHash3. A library would need an object for each key. Archives store it. */
export function hashBytes(seed: number, bytes: Buffer, from: number = 0, to: number = bytes.length): number {
  let hash = seed;
  for (let at = from; at < to; at++) hash = Math.imul(hash ^ (bytes[at] ?? 0), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (hash ^ (hash >>> 16)) >>> 0;
}
