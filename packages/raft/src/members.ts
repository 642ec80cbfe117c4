/** Builds lists of members, and encodes them as the data of a membership entry. */
import type { Member, NodeId } from "./types.js";

const FORMAT_VERSION = 1;
const ROLES: readonly Member["role"][] = ["voter", "joining", "reader"];

export function votersOf(members: readonly Member[]): NodeId[] {
  return members.flatMap(({ id, role }) => (role === "voter" ? id : []));
}

export function initialMembers(ids: readonly NodeId[]): Member[] {
  return ids.toSorted().map((id) => ({ id, address: "", role: "voter" }));
}

/**
 * Encodes members as text: the format version, then a line with the id, role and address of each. None of the three
 * contains a space. The role words are part of the disk and wire formats.
 */
export function encodeMembers(members: readonly Member[]): Uint8Array {
  const lines = members.map(({ id, role, address }) => `${id} ${role} ${address}`);
  return new TextEncoder().encode([FORMAT_VERSION, ...lines].join("\n"));
}

export function decodeMembers(data: Uint8Array): Member[] {
  const [version, ...lines] = new TextDecoder().decode(data).split("\n");
  if (version !== String(FORMAT_VERSION)) throw tooNew();
  return lines.map((line) => {
    const [id = "", word, address = ""] = line.split(" ");
    const role = ROLES.find((each) => each === word);
    if (role === undefined) throw tooNew();
    return { id, address, role };
  });
}

function tooNew(): Error {
  return new Error("the log holds a membership from a newer OrdoMQ; upgrade this node");
}
