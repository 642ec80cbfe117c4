/** Lets an administrator change a consumer group's settings, or delete it. */
import {
  checkName,
  OrdoError,
  type RemoveGroupReply,
  type RemoveGroupRequest,
  type UpdateGroupReply,
  type UpdateGroupRequest,
} from "@ordomq/protocol";
import { checkCapacity } from "../../leader/capacity.js";
import type { LogFormatGate } from "../../leader/log-format-gate.js";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { GroupCoordinator } from "../membership/group-coordinator.js";

const MAX_GROUPS = 100_000;

export async function updateGroup(
  { leadership }: LeaderContext,
  coordinator: GroupCoordinator,
  { settings }: Omit<UpdateGroupRequest, "header">,
): Promise<UpdateGroupReply> {
  checkName("group", settings?.group);
  const { groups } = leadership.state;
  if (groups.get(settings.group) === undefined) checkCapacity("consumer groups with settings", groups.size, MAX_GROUPS);
  await leadership.commitThen({ $case: "updateGroup", value: settings }, () =>
    coordinator.refreshGroup(settings.group),
  );
  return { settings: groups.get(settings.group)?.settings };
}

/** Refuses to delete the offsets of a live member, which would subscribe again at once and start over. */
export async function removeGroup(
  { leadership }: LeaderContext,
  coordinator: GroupCoordinator,
  logFormat: LogFormatGate,
  { deletion, dryRun }: Omit<RemoveGroupRequest, "header">,
): Promise<RemoveGroupReply> {
  checkName("group", deletion?.group);
  const { group, topic, progress } = deletion;
  const isSelected = (each: { topic: string }): boolean => topic === "" || topic === each.topic;
  const subscriptions = leadership.state.subscriptions.ofGroup(group).filter(isSelected);
  const assigned = subscriptions.some((each) => coordinator.find(each)?.idle === false);
  const { clientGroups } = leadership.state;
  const hasClients = topic === "" ? clientGroups.membersOf(group).length > 0 : clientGroups.consumes(group, topic);
  if (progress && (assigned || hasClients || coordinator.connections(group).some(isSelected))) {
    throw new OrdoError("GROUP_CONFLICT", `group ${group} has live consumers; stop them before deleting its progress`);
  }
  const known = subscriptions.length > 0 || (topic === "" && leadership.state.groups.get(group) !== undefined);
  if (!known || dryRun) return { known };
  await logFormat.require("deleteGroup");
  await leadership.commitThen({ $case: "deleteGroup", value: deletion }, () => coordinator.refreshGroup(group));
  return { known };
}
