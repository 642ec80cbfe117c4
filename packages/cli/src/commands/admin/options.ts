/** This module turns the flags that admin commands share (`--timeout`, `-c`, `-b`) into options for the SDK. */
import type { Admin, Placement } from "@ordomq/client";
import type { ClientOptions } from "../with-client.js";
import { nodeAt } from "./node-address.js";

export interface AdminOptions extends ClientOptions {
  readonly json?: boolean;
  /** The seconds to wait for a broker group. */
  readonly timeout: number;
  /** If set, the command is repeated after this many seconds until it is interrupted. */
  readonly interval?: number;
}

export interface PlacementOptions extends AdminOptions {
  readonly clusterName?: string;
  readonly brokerAddr?: string;
}

export function deadlineOf({ timeout }: AdminOptions): { deadlineMs: number } {
  return { deadlineMs: timeout * 1000 };
}

/** mqadmin's `-b` is an address in some commands and a broker name in others. Every command here accepts both. */
export async function brokerNameOf(admin: Admin, nameOrAddress: string | undefined): Promise<string | undefined> {
  return nameOrAddress?.includes(":") ? (await nodeAt(admin, nameOrAddress)).brokerName : nameOrAddress;
}

export async function placementOf(admin: Admin, options: PlacementOptions): Promise<Placement> {
  const brokerName = await brokerNameOf(admin, options.brokerAddr);
  return {
    cluster: options.clusterName,
    brokerNames: brokerName === undefined ? undefined : [brokerName],
    ...deadlineOf(options),
  };
}
