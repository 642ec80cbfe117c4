import { existsSync } from "node:fs";
import { chmod, chown, mkdir, rename, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { readConfText } from "@ordomq/conf";
import { cannotWrite } from "@ordomq/terminal";
import type { Reporter } from "./reporter.js";

/** A folder whose files only their owner may read. It reports each file that it writes. */
export class PrivateFolder {
  readonly path: string;
  readonly #reporter: Reporter;

  constructor(path: string, reporter: Reporter) {
    this.path = path;
    this.#reporter = reporter;
  }

  pathOf(name: string): string {
    return join(this.path, name);
  }

  has(name: string): boolean {
    return existsSync(this.pathOf(name));
  }

  read(name: string): Promise<string> {
    return readConfText(this.pathOf(name));
  }

  /** Creates the file if it is missing, and returns its text. An existing file is never overwritten. */
  async ensure(name: string, make: () => string | Promise<string>): Promise<string> {
    if (!this.has(name)) {
      await this.#create(name, await make());
      this.#reporter.created(this.pathOf(name));
    }
    return this.read(name);
  }

  /**
   * Replaces the file atomically and keeps its mode and owner, so a server that watches it can read either version in
   * full.
   */
  async write(name: string, text: string): Promise<void> {
    if (!this.has(name)) {
      await this.ensure(name, () => text);
      return;
    }
    const [path, temporary] = [this.pathOf(name), `${name}.${process.pid}.new`];
    const { mode, uid, gid } = await stat(path);
    await this.#create(temporary, text);
    await chmod(this.pathOf(temporary), mode);
    if (process.getuid?.() === 0) await chown(this.pathOf(temporary), uid, gid);
    await rename(this.pathOf(temporary), path);
    this.#reporter.changed(path);
  }

  async #create(name: string, text: string): Promise<void> {
    const path = this.pathOf(name);
    try {
      const isNew = (await mkdir(this.path, { recursive: true, mode: 0o700 })) !== undefined;
      // Conf files are often kept in git, and the folder lies beside them.
      if (isNew) await writeFile(this.pathOf(".gitignore"), "*\n", { mode: 0o600 });
      await writeFile(path, text, { mode: 0o600, flag: "wx", flush: true });
    } catch (cause) {
      throw cannotWrite(path, cause);
    }
  }
}
