import type { ArchiveManifest } from "@ordomq/protocol";
import { Condition } from "@ordomq/runtime";
import type { NodeContext } from "../../node-context.js";
import {
  type ArchiveFile,
  ArchiveUnavailable,
  filesOf,
  type ReadRange,
  verifiedChunks,
} from "../../storage/archive/archive-files.js";

const PAUSE_MS = 5000;

export interface ScrubbedArchives {
  archives(): ArchiveManifest[];
  /** Whether this node has the file, and takes it for intact. */
  has(file: ArchiveFile): boolean;
  read(file: ArchiveFile): ReadRange;
  onDamaged(file: ArchiveFile, problem: string): void;
}

/** Reads this node's archives, slowly and repeatedly, so that corruption is found while other copies are still intact. */
export class ArchiveScrubber {
  readonly #context: NodeContext;
  readonly #archives: ScrubbedArchives;
  readonly #stopping: Condition;
  #phase: "new" | "running" | "stopped" = "new";

  constructor(context: NodeContext, archives: ScrubbedArchives) {
    this.#context = context;
    this.#archives = archives;
    this.#stopping = new Condition(context.clock);
  }

  start(): void {
    if (this.#phase !== "new" || this.#context.config.scrubBytesPerSecond === 0) return;
    this.#phase = "running";
    this.#run().catch(this.#context.halt);
  }

  stop(): void {
    this.#phase = "stopped";
    this.#stopping.notifyAll();
  }

  async #run(): Promise<void> {
    while (await this.#sleep(PAUSE_MS)) {
      const archives = this.#archives.archives();
      // A pass starts at a random archive, or a node that restarts often would never reach the last.
      const first = Math.floor(this.#context.random.fraction() * archives.length);
      for (const archive of [...archives.slice(first), ...archives.slice(0, first)]) {
        for (const file of filesOf(archive))
          if (this.#phase === "running" && this.#archives.has(file)) await this.#check(file);
      }
    }
  }

  async #check(file: ArchiveFile): Promise<void> {
    const { scrubBytesPerSecond } = this.#context.config;
    try {
      for await (const { length } of verifiedChunks(file, this.#archives.read(file)))
        if (!(await this.#sleep((1000 * length) / scrubBytesPerSecond))) return;
    } catch (error) {
      if (!(error instanceof ArchiveUnavailable)) throw error;
      if (this.#phase === "running") this.#archives.onDamaged(file, error.message);
    }
  }

  /** Resolves false once the scrubber is stopped. */
  async #sleep(ms: number): Promise<boolean> {
    return !(await this.#stopping.until(() => this.#phase === "stopped", ms));
  }
}
