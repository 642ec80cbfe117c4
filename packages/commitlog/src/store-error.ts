/** The errors with which a store is refused or found corrupt. */

export type StoreErrorCode = "STORE_LOCKED" | "STORE_DAMAGED" | "STORE_FOREIGN" | "STORE_TOO_NEW" | "STORE_FULL";

/** A store cannot be used. The message is written for the operator. */
export class StoreError extends Error {
  override readonly name = "StoreError";
  readonly code: StoreErrorCode;

  constructor(code: StoreErrorCode, message: string) {
    super(message);
    this.code = code;
  }
}

/** A file of the store is not as it was written. */
export class StoreCorrupted extends StoreError {
  readonly path: string;
  readonly problem: string;

  constructor(path: string, problem: string) {
    super("STORE_DAMAGED", `the store is corrupt: ${path} ${problem}`);
    this.path = path;
    this.problem = problem;
  }
}

/** Bytes that a scan has just found valid could not be read a second time. */
export class RereadFailed extends StoreCorrupted {}

export function foreignLog(path: string): StoreError {
  return new StoreError("STORE_FOREIGN", `${path} belongs to another store; each node needs its own CommitLog`);
}

/** A disk that fails every read may work again later, so this error makes the node stop without discarding data. */
export function unreadable(path: string): StoreCorrupted {
  return new StoreCorrupted(path, "cannot be read at all");
}
