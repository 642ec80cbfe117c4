import type { Client } from "@ordomq/client";

/** Whether the name servers list this many nodes. Until they do, a topic cannot be placed on every broker group. */
export async function isRegistered({ admin }: Client, nodes: number): Promise<boolean> {
  return (await admin.clusterList().catch(() => [])).length === nodes;
}
