/** What an administrator can set for a whole broker group. */
import {
  type ChangeNameServersRequest,
  checkedAddress,
  type Done,
  OrdoError,
  type SetWritableRequest,
} from "@ordomq/protocol";
import { MAX_NAME_SERVER_CHANGES } from "../state/state-machine.js";
import type { Office } from "./office.js";

export async function setWritable({ tenure, steward }: Office, { writable }: SetWritableRequest): Promise<Done> {
  await steward.require("setWritable");
  await tenure.commit({ $case: "setWritable", value: writable });
  return {};
}

export async function changeNameServers(
  { tenure, steward }: Office,
  { changes }: ChangeNameServersRequest,
): Promise<Done> {
  const [added = [], removed = []] = [changes?.added, changes?.removed].map((addresses = []) => checkedList(addresses));
  await steward.require("changeNameServers");
  await tenure.commit({ $case: "changeNameServers", value: { added, removed } });
  return {};
}

function checkedList(addresses: readonly string[]): string[] {
  if (addresses.length <= MAX_NAME_SERVER_CHANGES) return addresses.map(checkedAddress);
  throw new OrdoError("LIMIT_EXCEEDED", `a change adds or removes at most ${MAX_NAME_SERVER_CHANGES} name servers`);
}
