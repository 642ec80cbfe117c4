import {
  type ArchiveBytes,
  type ChangeNameServersRequest,
  type EmptyReply,
  invalid,
  type LogPage,
  OrdoError,
  quoted,
  type ReadArchiveRequest,
  type ReadLogRequest,
  type SetWritableRequest,
} from "@ordomq/protocol";
import { normalizeAddress } from "@ordomq/transport";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import { type Leadership, notLeader } from "../leader/leadership.js";
import type { NodeServices } from "../leader/node-services.js";
import { MAX_NAME_SERVER_CHANGES } from "../state/state-machine.js";
import { ArchiveUnavailable, filesOf, type ReadRange } from "../storage/archive/archive-files.js";

const PAGE_BYTES = 4 * 1024 * 1024;

type BackedUpNode = Pick<NodeServices, "store" | "replica" | "archives">;

/** An administrator's operations on the broker group as a whole: write protection, its name servers, and backups. */
export class BrokerGroupAdmin {
  readonly #leadership: Leadership;
  readonly #logFormat: LogFormatGate;
  readonly #node: BackedUpNode;

  constructor(leadership: Leadership, logFormat: LogFormatGate, node: BackedUpNode) {
    this.#leadership = leadership;
    this.#logFormat = logFormat;
    this.#node = node;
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
    const { store, replica } = this.#node;
    // The manifests are those of the state, so a page ends no later than the last entry that is applied.
    const { state, appliedIndex } = this.#leadership;
    if (replica.readableIndex === 0 || appliedIndex === 0) throw notLeader();
    const page = { snapshot: undefined, groupId: store.identity.clusterIdentity?.groupId ?? "", topics: [] };
    const snapshot = request.fromIndex === 0 ? (store.snapshot ?? undefined) : undefined;
    if (request.fromIndex === 0) {
      const topics = state.topics
        .all()
        .flatMap(({ topic, archives }) => (archives.length > 0 ? { topic: topic?.name ?? "", archives } : []));
      if (request.listArchives)
        return { ...page, snapshot, entries: [], throughIndex: appliedIndex, topics: structuredClone(topics) };
      if (topics.length > 0) {
        const problem = `broker group ${state.topics.brokerName} has archives, which a copy of its log would leave out`;
        throw new OrdoError("UNSUPPORTED_VERSION", `${problem}; use \`ordo admin backup\` of the brokers' release`);
      }
    }
    const from = request.fromIndex || (snapshot?.index ?? 0) + 1;
    const throughIndex = Math.min(request.throughIndex || Infinity, appliedIndex);
    // Without this check, the read below would return no entries, and that would be reported as MESSAGES_EXPIRED.
    if (request.fromIndex > throughIndex)
      throw invalid(`a page from entry ${from} cannot end at entry ${throughIndex}`);
    const entries = await replica.read(from, PAGE_BYTES, throughIndex);
    if (entries === null) throw notLeader();
    if (entries.length > 0) return { ...page, snapshot, entries, throughIndex };
    throw new OrdoError("MESSAGES_EXPIRED", "retention has deleted a part of the log that was not copied yet");
  }

  /** Only the caller sees a whole file, and so only it can tell that a copy is damaged and ask for the next. */
  async readArchive({ topic, range, copy }: Omit<ReadArchiveRequest, "header">): Promise<ArchiveBytes> {
    const { file: name = "", position = 0, length = 0 } = range ?? {};
    const archive = this.#leadership.state.topics.get(topic)?.archives.find((each) => name.startsWith(`${each.name}.`));
    const file = archive && filesOf(archive).find((each) => each.name === name);
    if (archive === undefined || file === undefined)
      throw new OrdoError("MESSAGES_EXPIRED", `topic ${quoted(topic)} has no archive with the file ${quoted(name)}`);
    if (length === 0 || length > PAGE_BYTES || position + length > file.bytes)
      throw invalid(`a range must lie within the ${file.bytes} bytes of ${name}, and have 1 to ${PAGE_BYTES} of them`);
    const { sources } = this.#node.archives;
    let seen = 0;
    const use = async (read: ReadRange): Promise<ArchiveBytes> => {
      if (++seen < copy) throw new ArchiveUnavailable(`${name} fails its checksum`);
      const bytes = await read(position, length);
      if (bytes.length === length) return { bytes };
      throw new ArchiveUnavailable(`${name} is missing or cut short`);
    };
    if (copy === 0) return sources.withAny(archive, file, use);
    return sources
      .withOthers(archive, file, use)
      .catch((error: unknown) => (seen < copy ? { bytes: Buffer.alloc(0) } : Promise.reject(error)));
  }
}

function validateAddresses(addresses: readonly string[] = []): string[] {
  if (addresses.length <= MAX_NAME_SERVER_CHANGES) return addresses.map(normalizeAddress);
  throw new OrdoError("LIMIT_EXCEEDED", `a change adds or removes at most ${MAX_NAME_SERVER_CHANGES} name servers`);
}
