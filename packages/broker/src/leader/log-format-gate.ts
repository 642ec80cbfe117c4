import { OrdoError } from "@ordomq/protocol";
import type { Logger } from "pino";
import { type Change, formatOf } from "../state/command.js";
import type { Leadership } from "./leadership.js";
import type { MemberReports } from "./member-reports.js";

/**
 * Keeps a command out of the log until every member can apply it, which makes a rolling upgrade safe. It raises the
 * broker group's log format to the newest one that all members support.
 */
export class LogFormatGate {
  readonly #leadership: Leadership;
  readonly #members: MemberReports;
  readonly #log: Logger;
  #raising: Promise<void> | null = null;

  constructor(leadership: Leadership, members: MemberReports, log: Logger) {
    this.#leadership = leadership;
    this.#members = members;
    this.#log = log;
  }

  /** The newest format that is in use, or that every member is known to support. */
  get supported(): number {
    return Math.max(this.#leadership.state.format, Math.min(...this.#members().map(({ logFormat }) => logFormat)));
  }

  /** Resolves once the log may hold this kind of command. Rejects if a member is not known to support it. */
  require(kind: Change["$case"]): Promise<void> {
    return this.requireFormat(formatOf(kind), "that");
  }

  /** `what` begins the error message. */
  async requireFormat(format: number, what: string): Promise<void> {
    if (this.#leadership.state.format >= format) return;
    await this.raiseFormat();
    const behind = this.#members().find(({ logFormat }) => logFormat < format);
    if (this.#leadership.state.format >= format || behind === undefined) return;
    const why = behind.logFormat === 0 ? "has not been heard from" : `applies only format ${behind.logFormat}`;
    const problem = `${what} needs log format ${format} on every member, and ${behind.member?.id} ${why}`;
    throw new OrdoError("UNSUPPORTED_VERSION", `${problem}; upgrade it, raise its maxLogFormat, or remove it`);
  }

  /** Does nothing unless every member supports a newer format than the one in use. */
  raiseFormat(): Promise<void> {
    const format = this.supported;
    if (format <= this.#leadership.state.format) return Promise.resolve();
    this.#raising ??= this.#leadership.commit({ $case: "raiseFormat", value: format }).then(() => {
      this.#log.info({ format }, "every member can apply a newer log format; no older release can join from now on");
      this.#raising = null;
    });
    return this.#raising;
  }
}
