/** What an administrator can set for a whole broker group. */
import { type ChangeNameServersRequest, type EmptyReply, OrdoError, type SetWritableRequest } from "@ordomq/protocol";
import { normalizeAddress } from "@ordomq/transport";
import type { LeaderServices } from "../leader-services.js";
import { MAX_NAME_SERVER_CHANGES } from "../state/state-machine.js";

export async function setWritable(
  { leadership, features }: LeaderServices,
  { writable }: SetWritableRequest,
): Promise<EmptyReply> {
  await features.require("setWritable");
  await leadership.commit({ $case: "setWritable", value: writable });
  return {};
}

export async function changeNameServers(
  { leadership, features }: LeaderServices,
  { changes }: ChangeNameServersRequest,
): Promise<EmptyReply> {
  const [added = [], removed = []] = [changes?.added, changes?.removed].map((addresses = []) => checkedList(addresses));
  await features.require("changeNameServers");
  await leadership.commit({ $case: "changeNameServers", value: { added, removed } });
  return {};
}

function checkedList(addresses: readonly string[]): string[] {
  if (addresses.length <= MAX_NAME_SERVER_CHANGES) return addresses.map(normalizeAddress);
  throw new OrdoError("LIMIT_EXCEEDED", `a change adds or removes at most ${MAX_NAME_SERVER_CHANGES} name servers`);
}
