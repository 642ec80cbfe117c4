/**
 * A signature covers the values of a request's fields, in the order of their names, and then its body. It covers
 * neither the code nor a time, so whoever has seen a signed request can send it again.
 */
import { createHmac } from "node:crypto";
import { type Command, NO_BODY, type Request } from "./command.js";

/** Clients differ in whether they sign these fields. */
const OPTIONAL_FIELDS = ["_UNIQUE_KEY_QUERY", "SecurityToken"] as const;

/** Returns the request with an `AccessKey` and a `Signature`. */
export function sign(request: Request, accessKey: string, secretKey: string): Request {
  const fields = { ...request.fields, AccessKey: accessKey };
  const texts = Object.entries<string | number | boolean | undefined>(fields).flatMap(
    ([name, value]): [string, string][] => (value === undefined ? [] : [[name, String(value)]]),
  );
  const Signature = signatureOf(new Map(texts), [request.body ?? NO_BODY].flat(), secretKey, []);
  return { ...request, fields: { ...fields, Signature } };
}

/** The signatures that a client with this secret key may have given the request. */
export function signaturesOf({ fields, body }: Pick<Command, "fields" | "body">, secretKey: string): string[] {
  let omissions: string[][] = [["Signature"]];
  for (const name of OPTIONAL_FIELDS)
    if (fields.has(name)) omissions = omissions.flatMap((omitted) => [omitted, [...omitted, name]]);
  return omissions.map((omitted) => signatureOf(fields, [body], secretKey, omitted));
}

function signatureOf(
  fields: ReadonlyMap<string, string>,
  body: readonly Buffer[],
  secretKey: string,
  omitted: readonly string[],
): string {
  const names = [...fields.keys()].filter((name) => !omitted.includes(name)).toSorted();
  const hmac = createHmac("sha1", secretKey).update(names.map((name) => fields.get(name)).join(""));
  for (const chunk of body) hmac.update(chunk);
  return hmac.digest("base64");
}
