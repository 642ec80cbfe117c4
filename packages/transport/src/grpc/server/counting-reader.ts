import { NumberReader, OrdoError } from "@ordomq/protocol";

/**
 * This protobuf reader limits how many values a request may contain. Two bytes of protobuf can decode to a whole
 * object, so a frame's size does not bound its decoded size. The reader counts varints, since every field starts with
 * one and every packed number in our protocols is one.
 */
export class CountingReader extends NumberReader {
  values = 0;
  readonly #maxValues: number;

  constructor(bytes: Uint8Array, maxValues: number) {
    super(bytes);
    this.#maxValues = maxValues;
    const uint32 = this.uint32.bind(this);
    this.uint32 = (): number => {
      this.#count();
      return uint32();
    };
  }

  override uint64(): bigint | string {
    this.#count();
    return super.uint64();
  }

  #count(): void {
    if (++this.values > this.#maxValues)
      throw new OrdoError("LIMIT_EXCEEDED", `a request may hold at most ${this.#maxValues} tags, lengths and numbers`);
  }
}
