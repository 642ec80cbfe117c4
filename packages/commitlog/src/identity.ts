/** Reads and writes the identity file, which says which node of which broker group a store belongs to. */
import { type ClusterIdentity, initialMembers, type LogIndex, type Member, type NodeId } from "@ordomq/raft";
import { z } from "zod";
import { parseVerified, type ReadFailure, readWrapped, replaceFile, wrap } from "./envelope.js";
import { foreignLog } from "./store-error.js";
import { identityPaths, type StoreLocation } from "./store-files.js";

export interface StoreIdentity {
  readonly storeId: string;
  readonly groupName: string;
  readonly nodeId: NodeId;
  /** Null until the node has bootstrapped or joined its broker group. */
  readonly clusterIdentity: ClusterIdentity | null;
  /** The last membership entry that the log has held. This copy survives corruption of the log. */
  readonly lastMembership?: { readonly index: LogIndex; readonly members: Member[] } | undefined;
}

/** The result is empty until the node has joined its broker group. */
export function lastKnownMembers({ clusterIdentity, lastMembership }: StoreIdentity): Member[] {
  return lastMembership?.members ?? initialMembers(clusterIdentity?.initialMembers.map(({ nodeId }) => nodeId) ?? []);
}

/** The JSON keys of the file that differ from the names in the code. They are part of the disk format. */
const KEY = {
  cluster: "founding",
  epoch: "incarnation",
  firstMembers: "founders",
  membership: "lastChange",
  role: "seat",
} as const;

const storedIdentitySchema = z.object({
  storeId: z.string(),
  groupName: z.string(),
  nodeId: z.string(),
  [KEY.cluster]: z
    .object({
      groupId: z.string(),
      [KEY.epoch]: z.number(),
      [KEY.firstMembers]: z.array(z.object({ nodeId: z.string(), storeId: z.string() })),
    })
    .nullable(),
  [KEY.membership]: z
    .object({
      index: z.number(),
      members: z.array(
        z.object({ id: z.string(), address: z.string(), [KEY.role]: z.enum(["voter", "joining", "reader"]) }),
      ),
    })
    .optional(),
});

type StoredIdentity = z.infer<typeof storedIdentitySchema>;

/** The identity with the JSON keys that the file has. */
export function toStoredIdentity({
  storeId,
  groupName,
  nodeId,
  clusterIdentity: cluster,
  lastMembership: membership,
}: StoreIdentity): StoredIdentity {
  return {
    storeId,
    groupName,
    nodeId,
    [KEY.cluster]: cluster && {
      groupId: cluster.groupId,
      [KEY.epoch]: cluster.clusterEpoch,
      [KEY.firstMembers]: cluster.initialMembers,
    },
    [KEY.membership]: membership && {
      index: membership.index,
      members: membership.members.map((member) => ({
        id: member.id,
        address: member.address,
        [KEY.role]: member.role,
      })),
    },
  };
}

function fromStoredIdentity(stored: StoredIdentity): StoreIdentity {
  const { storeId, groupName, nodeId, [KEY.cluster]: cluster, [KEY.membership]: membership } = stored;
  const identity: StoreIdentity = {
    storeId,
    groupName,
    nodeId,
    clusterIdentity: cluster && {
      groupId: cluster.groupId,
      clusterEpoch: cluster[KEY.epoch],
      initialMembers: cluster[KEY.firstMembers],
    },
  };
  if (membership === undefined) return identity;
  const members = membership.members.map((member): Member => ({
    id: member.id,
    address: member.address,
    role: member[KEY.role],
  }));
  return { ...identity, lastMembership: { index: membership.index, members } };
}

export interface IdentityCopies {
  /** A valid copy, preferably one that has a cluster identity. Null when both copies are lost. */
  readonly identity: StoreIdentity | null;
  readonly lost: readonly { readonly path: string; readonly reason: ReadFailure }[];
}

export async function readIdentities(location: StoreLocation): Promise<IdentityCopies> {
  const valid: StoreIdentity[] = [];
  const lost: { path: string; reason: ReadFailure }[] = [];
  for (const path of identityPaths(location)) {
    const payload = await readWrapped(location.disk, path, "OMQI");
    if (typeof payload === "string") lost.push({ path, reason: payload });
    else valid.push(parseVerified(path, () => parseIdentity(payload)));
  }
  if (valid.some(({ storeId }) => storeId !== valid[0]?.storeId)) throw foreignLog(location.logDirectory);
  return { identity: valid.find(({ clusterIdentity }) => clusterIdentity !== null) ?? valid[0] ?? null, lost };
}

function parseIdentity(payload: Buffer): StoreIdentity {
  const parsed = storedIdentitySchema.safeParse(JSON.parse(payload.toString()));
  if (parsed.success) return fromStoredIdentity(parsed.data);
  throw new Error(`it has an invalid ${parsed.error.issues[0]?.path.join(".") || "structure"}`);
}

export async function writeIdentity(location: StoreLocation, identity: StoreIdentity): Promise<void> {
  const content = wrap("OMQI", Buffer.from(JSON.stringify(toStoredIdentity(identity))));
  for (const path of identityPaths(location)) await replaceFile(location.disk, path, content);
}
