/** This module reads the keys that say in which bucket a broker group keeps its archives. */
import type { BucketConfig } from "@ordomq/broker";
import { quoted } from "@ordomq/protocol";
import { z } from "zod";
import type { Conf } from "./conf-file.js";

/** An object's key has at most 1024 bytes, and the broker adds up to 300 of its own. */
const MAX_PREFIX_LENGTH = 512;

/** The two URLs are checked by `bucketOf`, because an error of the schema would print a password that is in them. */
export const bucketSchema = z.object({
  archiveBucket: z.string().optional(),
  archiveEndpoint: z.string().optional(),
  archiveRegion: z
    .string()
    .regex(/^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/i, "it must be the code of a region, like eu-west-1")
    .optional(),
});

export function bucketOf(conf: Conf<z.infer<typeof bucketSchema>>): BucketConfig | null {
  const read = (key: "archiveBucket" | "archiveEndpoint", parse: (text: string) => string): string | null => {
    const text = conf.values[key];
    if (text === undefined) return null;
    if (/[@?]/.test(text))
      throw conf.problem(key, "must have no @ or ?; credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    try {
      return parse(text);
    } catch (error) {
      throw error instanceof RangeError ? conf.problem(key, `is ${quoted(text)}, but ${error.message}`) : error;
    }
  };
  const url = read("archiveBucket", parseBucketUrl);
  const endpoint = read("archiveEndpoint", parseEndpoint);
  const region = conf.values.archiveRegion ?? null;
  if (url !== null) return { url, endpoint, region };
  if (endpoint !== null || region !== null)
    conf.warnings.push("archiveBucket is not set, so archiveEndpoint and archiveRegion have no effect");
  return null;
}

/** The log records this URL, so every way of writing one place must give the same text. */
function parseBucketUrl(text: string): string {
  const [, bucket, path = ""] = /^s3:\/\/([^/]*)(?:\/(.*))?$/is.exec(text) ?? [];
  if (bucket === undefined)
    throw new RangeError("it must be like s3://bucket or s3://bucket/prefix; a server's URL goes in archiveEndpoint");
  if (!/^[a-z\d][a-z\d._-]{1,61}[a-z\d]$/.test(bucket))
    throw new RangeError("a bucket's name has 3 to 63 lower-case letters, digits, dots or dashes");
  const folders = path.split("/").filter((folder) => folder !== "");
  if (path.length > MAX_PREFIX_LENGTH || folders.some((folder) => !/^[\w.=-]+$/.test(folder) || /^\.+$/.test(folder)))
    throw new RangeError(
      `the prefix must be up to ${MAX_PREFIX_LENGTH} letters, digits or the characters . - _ = /, with no folder named . or ..`,
    );
  return [`s3://${bucket}`, ...folders].join("/");
}

function parseEndpoint(text: string): string {
  const url = /^https?:\/\/[^\s#,;"']+$/i.test(text) && URL.canParse(text) ? new URL(text) : null;
  if (url === null) throw new RangeError("it must be one URL, like https://s3.example.com or http://127.0.0.1:8333");
  return url.href.replace(/\/+$/, "");
}
