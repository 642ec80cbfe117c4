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

  /** Resolves once the log may hold this kind of command. Rejects if a member is not known to support it. */
  async require(kind: Change["$case"]): Promise<void> {
    if (this.#leadership.state.format >= formatOf(kind)) return;
    await this.raiseFormat();
    const behind = this.#members().find(({ logFormat }) => logFormat < formatOf(kind));
    if (this.#leadership.state.format >= formatOf(kind) || behind === undefined) return;
    const why = behind.logFormat === 0 ? "has not been heard from" : `applies only format ${behind.logFormat}`;
    const problem = `that needs log format ${formatOf(kind)} on every member, and ${behind.member?.id} ${why}`;
    throw new OrdoError("UNSUPPORTED_VERSION", `${problem}; upgrade it, raise its maxLogFormat, or remove it`);
  }

  /** Does nothing unless every member supports a newer format than the one in use. */
  raiseFormat(): Promise<void> {
    const format = Math.min(...this.#members().map(({ logFormat }) => logFormat));
    if (format <= this.#leadership.state.format) return Promise.resolve();
    this.#raising ??= this.#leadership.commit({ $case: "raiseFormat", value: format }).then(() => {
      this.#log.info({ format }, "every member can apply a newer log format; no older release can join from now on");
      this.#raising = null;
    });
    return this.#raising;
  }
}
