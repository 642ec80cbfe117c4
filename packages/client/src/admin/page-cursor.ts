/** Makes the pages that look-ups return, and reads their cursors. */
import { crc32 } from "node:zlib";
import { invalid } from "@ordomq/protocol";
import { z } from "zod";

/** An array, with the cursor of the following page. */
export interface Page<T> extends Array<T> {
  /** Set if there is more. Repeat the call with this as `cursor`. */
  readonly next: string | undefined;
}

/** The cursors of one look-up. They carry a checksum of `lookUp`, so a cursor of another look-up is refused. */
export class PageCursors<Place> {
  readonly #checksum: number;
  readonly #schema: z.ZodType<Place>;

  constructor(lookUp: readonly (string | number)[], schema: z.ZodType<Place>) {
    this.#checksum = crc32(JSON.stringify(lookUp));
    this.#schema = schema;
  }

  /** `next` is not enumerable, so a page still equals a plain array, and prints like one. */
  page<T>(items: T[], next: Place | undefined): Page<T> {
    const text =
      next === undefined ? undefined : Buffer.from(JSON.stringify([this.#checksum, next])).toString("base64url");
    return Object.defineProperty(Object.assign(items, { next: text }), "next", { enumerable: false });
  }

  parse(cursor: string): Place {
    try {
      const json: unknown = JSON.parse(Buffer.from(cursor, "base64url").toString());
      return z.tuple([z.literal(this.#checksum), this.#schema]).parse(json)[1];
    } catch {
      throw invalid("the cursor is not from an earlier page of this look-up");
    }
  }
}
