/** Decodes a file that a user wrote, as UTF-8 or, after a byte order mark, as UTF-16. Invalid bytes become U+FFFD. */
export function decodeTextFile(bytes: Buffer): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)] ?? "utf-8";
  return new TextDecoder(encoding).decode(bytes);
}
