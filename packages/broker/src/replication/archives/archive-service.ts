/** Answers the other members: it reads this node's archives for them, and copies those that the leader has written. */
import {
  type ArchiveBytes,
  type ArchiveRange,
  invalid,
  OrdoError,
  PeerDefinition,
  type StageArchivesRequest,
  type StagingProgress,
} from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { withTimeout } from "@ordomq/runtime";
import type { Router } from "@ordomq/transport";
import type { NodeContext } from "../../node-context.js";
import { CHUNK_BYTES, filesOf, numberOfFile } from "../../storage/archive/archive-files.js";
import type { ArchiveFolder } from "../../storage/archive/archive-folder.js";
import type { ArchiveCopier } from "./archive-copier.js";

const STAGING_WAIT_MS = 1000;

export interface ServedArchives {
  readonly folder: ArchiveFolder;
  readonly copier: ArchiveCopier;
  readonly groupId: () => string | undefined;
  readonly completeThrough: () => LogIndex;
  /** The node has got files that no manifest may ever name. */
  readonly onStaged: () => void;
}

export function serveArchives(context: NodeContext, router: Router, node: ServedArchives): void {
  const { folder, copier } = node;
  let staging: Promise<void> | null = null;
  /** A copy that is under way follows the leader's latest word. */
  const asker = { leaderId: "", isUrgent: false };

  async function read({ file, position, length }: ArchiveRange): Promise<ArchiveBytes> {
    if (length > CHUNK_BYTES || position > 2 ** 40) throw invalid("the range of the archive is impossible");
    if (!folder.names.has(file)) return { bytes: Buffer.alloc(0) };
    return { bytes: await folder.read(file, position, length).catch(() => Buffer.alloc(0)) };
  }

  /** It ends at the first failure, since the leader asks again for as long as it wants these archives. */
  async function copyAll({ archives }: StageArchivesRequest): Promise<void> {
    for (const archive of archives)
      for (const file of filesOf(archive)) if (!(await copier.copy(archive, file, asker))) return;
  }

  async function stage(request: StageArchivesRequest): Promise<StagingProgress> {
    const files = request.archives.flatMap(filesOf);
    if (request.groupId !== node.groupId() || files.some(({ name }) => numberOfFile(name) === null))
      throw invalid("the archives are not of this broker group");
    if (!files.every((file) => copier.has(file))) {
      [asker.leaderId, asker.isUrgent] = [request.leaderId, request.isUrgent];
      staging ??= copyAll(request)
        .catch((error: unknown) => (error instanceof OrdoError ? undefined : context.halt(error)))
        .finally(() => {
          staging = null;
          node.onStaged();
        });
      await withTimeout(context.clock, STAGING_WAIT_MS, staging);
    }
    const missingBytes = files.reduce((sum, file) => sum + copier.missingBytesOf(file), 0);
    return { missingBytes, completeThrough: node.completeThrough() };
  }

  router.unary(PeerDefinition.methods.readPeerArchive, read);
  router.unary(PeerDefinition.methods.stageArchives, stage);
}
