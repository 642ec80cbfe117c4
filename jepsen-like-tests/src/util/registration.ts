/** Tells whether the name servers know the brokers. */
import { type Client, OrdoError } from "@ordomq/client";

/** Whether the name servers list this many nodes. Until they do, a topic cannot be placed on every broker group. */
export async function isRegistered({ admin }: Client, nodes: number): Promise<boolean> {
  return (await admin.clusterList().catch(() => [])).length === nodes;
}

/**
 * Whether an admin call was refused because it named a broker group that is not registered. A name server that has
 * restarted knows only the broker groups that it has heard from since.
 */
export function isNotRegistered(error: unknown): boolean {
  return error instanceof OrdoError && /^no broker group \S+ is registered/.test(error.message);
}
