import type { CommitLog } from "@ordomq/commitlog";
import {
  type ChangeNameServersRequest,
  type EmptyReply,
  invalid,
  type LogPage,
  OrdoError,
  type ReadLogRequest,
  type SetWritableRequest,
} from "@ordomq/protocol";
import { normalizeAddress } from "@ordomq/transport";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import { type Leadership, notLeader } from "../leader/leadership.js";
import type { Replica } from "../replication/replica.js";
import { MAX_NAME_SERVER_CHANGES } from "../state/state-machine.js";

const PAGE_BYTES = 4 * 1024 * 1024;

/** An administrator's operations on the broker group as a whole: write protection, its name servers, and backups. */
export class BrokerGroupAdmin {
  readonly #leadership: Leadership;
  readonly #logFormat: LogFormatGate;
  readonly #store: CommitLog;
  readonly #replica: Replica;

  constructor(leadership: Leadership, logFormat: LogFormatGate, store: CommitLog, replica: Replica) {
    this.#leadership = leadership;
    this.#logFormat = logFormat;
    this.#store = store;
    this.#replica = replica;
  }

  async setWritable({ writable }: Omit<SetWritableRequest, "header">): Promise<EmptyReply> {
    await this.#logFormat.require("setWritable");
    await this.#leadership.commit({ $case: "setWritable", value: writable });
    return {};
  }

  async changeNameServers({ changes }: Omit<ChangeNameServersRequest, "header">): Promise<EmptyReply> {
    const value = { added: validateAddresses(changes?.added), removed: validateAddresses(changes?.removed) };
    await this.#logFormat.require("changeNameServers");
    await this.#leadership.commit({ $case: "changeNameServers", value });
    return {};
  }

  /**
   * Reads a page of the log for a backup. Committed entries never change, so a later leader can serve the next page.
   */
  async readLog(request: Omit<ReadLogRequest, "header">): Promise<LogPage> {
    const { readableIndex } = this.#replica;
    const snapshot = request.fromIndex === 0 ? (this.#store.snapshot ?? undefined) : undefined;
    if (readableIndex === 0) throw notLeader();
    const from = request.fromIndex || (snapshot?.index ?? 0) + 1;
    const throughIndex = Math.min(request.throughIndex || Infinity, readableIndex);
    // Without this check, the read below would return no entries, and that would be reported as MESSAGES_EXPIRED.
    if (request.fromIndex > throughIndex)
      throw invalid(`a page from entry ${from} cannot end at entry ${throughIndex}`);
    const entries = await this.#replica.read(from, PAGE_BYTES, throughIndex);
    if (entries === null) throw notLeader();
    if (entries.length > 0) return { snapshot, entries, throughIndex };
    throw new OrdoError("MESSAGES_EXPIRED", "retention has deleted a part of the log that was not copied yet");
  }
}

function validateAddresses(addresses: readonly string[] = []): string[] {
  if (addresses.length <= MAX_NAME_SERVER_CHANGES) return addresses.map(normalizeAddress);
  throw new OrdoError("LIMIT_EXCEEDED", `a change adds or removes at most ${MAX_NAME_SERVER_CHANGES} name servers`);
}
