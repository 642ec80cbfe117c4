/** The credentials and TLS options of `connect`, and their conversion to the transport's dial options. */
import { createSecureContext } from "node:tls";
import { messageOf, OrdoError } from "@ordomq/protocol";
import type { DialOptions, TlsDialOptions } from "@ordomq/transport";
import { z } from "zod";

/** TLS settings for the connections to name servers and brokers. Certificates and keys are PEM text, not file paths. */
export interface TlsOptions {
  /** The certificate authorities to trust. By default, Node's built-in ones. */
  ca?: string | Uint8Array | undefined;
  /** The client's certificate, for servers that require one. It needs `key`. */
  cert?: string | Uint8Array | undefined;
  /** The private key of `cert`. */
  key?: string | Uint8Array | undefined;
  /** Decrypts `key`. */
  passphrase?: string | undefined;
  /** The name that every server's certificate must have. By default, the host in that server's address. */
  serverName?: string | undefined;
}

export interface Credentials {
  /** Names an account in the servers' accounts file. It needs `secretKey`. */
  accessKey?: string | undefined;
  /** The account's secret. It never leaves this process. */
  secretKey?: string | undefined;
  /** Turns TLS on. `true` trusts Node's built-in certificate authorities. Default false. */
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

export function dialOptionsOf({ accessKey, secretKey, tls = false }: Credentials): DialOptions {
  if ((accessKey === undefined) !== (secretKey === undefined))
    throw new OrdoError("INVALID_ARGUMENT", "accessKey and secretKey must be given together");
  return {
    tls: tls === false ? null : tlsDialOptionsOf(tls === true ? {} : tls),
    login: accessKey === undefined || secretKey === undefined ? null : { accessKey, secret: secretKey, mutual: false },
  };
}

function tlsDialOptionsOf({ passphrase, serverName, ...texts }: TlsOptions): TlsDialOptions {
  const [ca, cert, key] = [texts.ca, texts.cert, texts.key].map((text) =>
    text === undefined ? text : Buffer.from(text),
  );
  if ((cert === undefined) !== (key === undefined))
    throw new OrdoError("INVALID_ARGUMENT", "tls.cert and tls.key must be given together");
  try {
    // OpenSSL would accept any other text as an empty list of authorities.
    if (ca?.includes("-----BEGIN ") === false) throw new Error("tls.ca contains no certificate");
    return { context: createSecureContext({ ca, cert, key, passphrase }), serverName };
  } catch (error) {
    throw new OrdoError(
      "INVALID_ARGUMENT",
      `the TLS authorities, certificate and key must be PEM text, and match each other (${messageOf(error)})`,
    );
  }
}
