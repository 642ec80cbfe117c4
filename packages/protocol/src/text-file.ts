/** A file that a user wrote: UTF-8, or UTF-16 after a byte order mark. Bytes that are neither decode to U+FFFD. */
export function decodeTextFile(bytes: Buffer): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  return new TextDecoder(encoding).decode(bytes);
}
