/** This module converts a message to the object that `--json` prints. */
import { isUtf8 } from "node:buffer";
import type { MessageContent } from "@ordomq/client";

export function messageToJson({ body, ...fields }: MessageContent): object {
  return { ...fields, ...(isUtf8(body) ? { body: body.toString() } : { bodyBase64: body.toString("base64") }) };
}
