export type StoreErrorCode = "STORE_LOCKED" | "STORE_DAMAGED" | "STORE_FOREIGN" | "STORE_TOO_NEW";

/** A store cannot be used. The message is written for the operator. */
export class StoreError extends Error {
  override readonly name = "StoreError";
  readonly code: StoreErrorCode;

  constructor(code: StoreErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

export function damaged(path: string, problem: string): StoreError {
  return new StoreError("STORE_DAMAGED", `the store is damaged: ${path} ${problem}`);
}
