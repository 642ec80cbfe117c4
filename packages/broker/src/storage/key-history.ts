import { OrdoError, type ReadKeyReply, type ReadKeyRequest } from "@ordomq/protocol";
import type { MessageReader } from "./message-reader.js";

export function readKey(_reader: MessageReader, _request: Omit<ReadKeyRequest, "header">): Promise<ReadKeyReply> {
  throw new OrdoError("UNSUPPORTED_VERSION", "this broker cannot read a key");
}
