/** The hosts in a stored message. They are IPv4, since not every client reads another form. */
import { isIPv4 } from "node:net";
import type { Host } from "@ordomq/rocketmq";
import type { Clock } from "@ordomq/runtime";
import { parseAddress } from "@ordomq/transport";

const RESOLVE_EVERY_MS = 10_000;
const NO_ADDRESS = Buffer.alloc(4);

export interface HostResolver {
  /** Resolves with null if the name is unknown. */
  ipOf(host: string): Promise<string | null>;
}

/** Takes an address with or without a port. Anything but an IPv4 address becomes 0.0.0.0. */
export function hostOf(text: string): Host {
  const [ip = "", port] = text.replace(/^::ffff:/, "").split(":");
  if (!isIPv4(ip)) return { address: NO_ADDRESS, port: 0 };
  return { address: Buffer.from(ip.split(".").map(Number)), port: Number(port) & 0xffff };
}

/** The address in a message's offset id, which clients dial to ask for that message. */
export class StoreHost {
  readonly #clock: Clock;
  readonly #resolver: HostResolver;
  readonly #address: string;
  #host: Promise<Host> | null = null;
  #staleAtMs = 0;

  constructor(clock: Clock, resolver: HostResolver, address: string) {
    this.#clock = clock;
    this.#resolver = resolver;
    this.#address = address;
  }

  /** Only the first call waits for a name to be resolved. */
  get(): Promise<Host> {
    if (this.#host !== null && this.#clock.now() < this.#staleAtMs) return this.#host;
    this.#staleAtMs = this.#clock.now() + RESOLVE_EVERY_MS;
    const resolved = this.#resolve();
    void resolved.then(() => void (this.#host = resolved));
    return (this.#host ??= resolved);
  }

  async #resolve(): Promise<Host> {
    const { host, port } = parseAddress(this.#address);
    return { address: hostOf((await this.#resolver.ipOf(host)) ?? host).address, port };
  }
}
