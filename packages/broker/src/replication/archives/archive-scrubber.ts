import { Condition } from "@ordomq/runtime";
import type { NodeContext } from "../../node-context.js";
import {
  type ArchiveFile,
  ArchiveUnavailable,
  type ReadRange,
  verifiedChunks,
} from "../../storage/archive/archive-files.js";

const PAUSE_MS = 5000;

export interface ScrubbedArchives {
  /** The files that this node has, and takes for intact. */
  files(): ArchiveFile[];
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
      const files = this.#archives.files();
      // A pass starts at a random file, or a node that restarts often would never reach the last.
      const first = Math.floor(this.#context.random.fraction() * files.length);
      for (const file of [...files.slice(first), ...files.slice(0, first)])
        if (this.#phase === "running") await this.#check(file);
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
