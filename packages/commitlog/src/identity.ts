import type { Founding, NodeId } from "@ordomq/raft";
import { z } from "zod";
import type { Disk } from "./disk.js";
import { readWrapped, replaceFile, wrap } from "./envelope.js";
import { damaged } from "./store-error.js";

/** Whose store this is. */
export interface Identity {
  readonly storeId: string;
  readonly groupName: string;
  readonly nodeId: NodeId;
  /** Null until the node has learnt how its group was founded. */
  readonly founding: Founding | null;
}

const identitySchema = z.object({
  storeId: z.string(),
  groupName: z.string(),
  nodeId: z.string(),
  founding: z
    .object({
      groupId: z.string(),
      incarnation: z.number(),
      founders: z.array(z.object({ nodeId: z.string(), storeId: z.string() })),
    })
    .nullable(),
});

export async function readIdentity(disk: Disk, path: string): Promise<Identity | null> {
  const payload = await readWrapped(disk, path, "OMQI");
  if (payload === "missing") return null;
  if (payload === "unsound") throw damaged(path, "fails its checksum");
  return identitySchema.parse(JSON.parse(payload.toString()));
}

export function writeIdentity(disk: Disk, path: string, identity: Identity): Promise<void> {
  return replaceFile(disk, path, wrap("OMQI", Buffer.from(JSON.stringify(identity))));
}
