/** This module renders a message body as text, indented JSON or a hex dump. Every result is plain text. */

const HEX_ROW = 16;

export function decodeBase64(text: string): Uint8Array {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

/**
 * Returns null unless the bytes are UTF-8 without control characters. An incomplete body may end in the middle of a
 * character.
 */
export function asText(bytes: Uint8Array, complete: boolean): string | null {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes, { stream: !complete });
    return /[^\P{Cc}\t\n\r]/u.test(text) ? null : text;
  } catch {
    return null;
  }
}

/**
 * Returns null unless the text is JSON. The tokens are indented as written, since parsing would round large numbers and
 * drop repeated keys.
 */
export function asJson(text: string): string | null {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  const line = (change: number): string => `\n${"  ".repeat(Math.min(40, (depth += change)))}`;
  return text.replaceAll(/"(?:[^"\\]|\\.)*"|[[{]\s*[\]}]|[[\]{},:]|\s+/g, (token) => {
    if (token.startsWith('"')) return token;
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    if (token === ",") return token + line(0);
    return token === ":" ? ": " : token.replaceAll(/\s/g, "");
  });
}

export function hexOf(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");
}

export function asHex(bytes: Uint8Array): string {
  return Array.from({ length: Math.ceil(bytes.length / HEX_ROW) }, (_, row) => {
    const part = bytes.subarray(row * HEX_ROW, (row + 1) * HEX_ROW);
    const letters = String.fromCharCode(...part).replaceAll(/[^ -~]/g, ".");
    return `${(row * HEX_ROW).toString(16).padStart(8, "0")}  ${hexOf(part).padEnd(HEX_ROW * 3)} ${letters}`;
  }).join("\n");
}
