/** What an administrator can set for a whole broker group. */
import {
  type ChangeNameServersRequest,
  type Done,
  formatAddress,
  parseAddress,
  type SetWritableRequest,
} from "@ordomq/protocol";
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
  const [added = [], removed = []] = [changes?.added, changes?.removed].map((addresses = []) =>
    addresses.map((address) => formatAddress(parseAddress(address))),
  );
  await steward.require("changeNameServers");
  await tenure.commit({ $case: "changeNameServers", value: { added, removed } });
  return {};
}
