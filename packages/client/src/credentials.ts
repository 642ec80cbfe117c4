import { createSecureContext } from "node:tls";
import { type Dialling, messageOf, OrdoError, type TlsDialling } from "@ordomq/protocol";
import { z } from "zod";

/** Certificates and keys are PEM, and not the paths of files. */
export interface TlsOptions {
  /** The authorities to trust. Default: Node's own. */
  ca?: string | Uint8Array | undefined;
  /** For servers that ask for a client certificate. */
  cert?: string | Uint8Array | undefined;
  key?: string | Uint8Array | undefined;
  passphrase?: string | undefined;
  /** The name that every server's certificate must have. Default: the host of its address. */
  serverName?: string | undefined;
}

export interface Credentials {
  /** With `secretKey`, an account of the servers' accounts file. The secret key is never sent. */
  accessKey?: string | undefined;
  secretKey?: string | undefined;
  /** True trusts Node's own authorities. Default false. */
  tls?: boolean | TlsOptions | undefined;
}

const pem = z.union([z.string(), z.instanceof(Uint8Array)], "expected PEM text").optional();

export const credentialsShape = {
  accessKey: z.string().min(1).optional(),
  secretKey: z.string().min(1).optional(),
  tls: z
    .union(
      [
        z.boolean(),
        z.strictObject({
          ca: pem,
          cert: pem,
          key: pem,
          passphrase: z.string().optional(),
          serverName: z.string().min(1).optional(),
        }),
      ],
      "expected true, or an object with some of ca, cert, key, passphrase and serverName",
    )
    .optional(),
};

export function diallingOf({ accessKey, secretKey, tls = false }: Credentials): Dialling {
  if ((accessKey === undefined) !== (secretKey === undefined))
    throw new OrdoError("INVALID_ARGUMENT", "accessKey and secretKey go together");
  return {
    tls: tls === false ? null : tlsDiallingOf(tls === true ? {} : tls),
    login: accessKey === undefined || secretKey === undefined ? null : { accessKey, secret: secretKey, mutual: false },
  };
}

function tlsDiallingOf({ passphrase, serverName, ...texts }: TlsOptions): TlsDialling {
  const [ca, cert, key] = [texts.ca, texts.cert, texts.key].map((text) =>
    text === undefined ? text : Buffer.from(text),
  );
  if ((cert === undefined) !== (key === undefined))
    throw new OrdoError("INVALID_ARGUMENT", "tls.cert and tls.key go together");
  try {
    // OpenSSL takes any text as a list of no authorities.
    if (ca?.includes("-----BEGIN ") === false) throw new Error("tls.ca holds no certificate");
    return { context: createSecureContext({ ca, cert, key, passphrase }), serverName };
  } catch (error) {
    throw new OrdoError(
      "INVALID_ARGUMENT",
      `the TLS authorities, certificate and key must be PEM text, and fit each other (${messageOf(error)})`,
    );
  }
}
