/** The interface between archives and a bucket, which is S3 or a compatible store in a broker, and a map in the simulator. */

export interface StoredObject {
  readonly url: string;
  readonly bytes: number;
}

/**
 * Objects are named by URLs of the form `s3://bucket/key`. Every call ends in bounded time, and may fail. A call that
 * has failed may still take effect later, and a read may return wrong bytes.
 */
export interface ObjectStore {
  /** If the content throws, no object is made. */
  put(url: string, bytes: number, content: AsyncIterable<Buffer>): Promise<void>;
  /** Returns at most `length` bytes, and none if there is no such object. */
  get(url: string, position: number, length: number): Promise<Buffer>;
  /** The objects whose URLs begin with the prefix. */
  list(prefix: string): AsyncIterable<StoredObject>;
  /** Does nothing when there is no such object. */
  delete(url: string): Promise<void>;
}
