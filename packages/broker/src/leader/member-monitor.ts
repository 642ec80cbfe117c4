import type { MemberReport } from "@ordomq/protocol";
import { every, type Timer } from "@ordomq/runtime";
import type { NodeContext } from "../node-context.js";
import { type BacklogSurvey, DiskGuard } from "./disk-guard.js";
import { LogFormatGate } from "./log-format-gate.js";
import { LeaderBalancer } from "./leader-balancer.js";
import { inBackground, type Leadership, type LeadershipListener } from "./leadership.js";
import { type MemberReports, reportMembers } from "./member-reports.js";
import type { NodeServices } from "./node-services.js";
import { SlaveRegistry } from "./slave-registry.js";

const CHECK_EVERY_MS = 250;

/**
 * Checks the members of the broker group four times a second, and updates the parts of the leader that depend on them.
 */
export class MemberMonitor implements LeadershipListener {
  readonly members: MemberReports;
  readonly logFormat: LogFormatGate;
  readonly diskGuard: DiskGuard;
  readonly slaves: SlaveRegistry;
  readonly #context: NodeContext;
  readonly #leadership: Leadership;
  readonly #balancer: LeaderBalancer;
  readonly #timer: Timer;
  #hasChecked = false;

  constructor(context: NodeContext, leadership: Leadership, node: NodeServices, backlogs: BacklogSurvey) {
    this.members = (): MemberReport[] => reportMembers(context.config, node);
    this.logFormat = new LogFormatGate(leadership, this.members, context.log);
    this.diskGuard = new DiskGuard(context, node.replica, backlogs);
    this.slaves = new SlaveRegistry(context, node);
    this.#context = context;
    this.#leadership = leadership;
    this.#balancer = new LeaderBalancer(context, node);
    this.#timer = every(context.clock, CHECK_EVERY_MS, () => this.#check());
    leadership.addListener(this);
    this.diskGuard.update(this.members());
    // The first clients of a new broker group should find it in the newest log format.
    inBackground(this.logFormat.raiseFormat(), context.halt);
  }

  /** Before the first check, a healthy follower may not have answered this leader yet. */
  get hasChecked(): boolean {
    return this.#hasChecked;
  }

  onLeadershipEnd(): void {
    this.#timer.cancel();
    this.diskGuard.stop();
  }

  #check(): void {
    const members = this.members();
    inBackground(this.logFormat.raiseFormat(), this.#context.halt);
    this.#leadership.tick();
    this.slaves.addNewSlave(this.#leadership.term);
    this.diskGuard.update(members);
    this.#balancer.update(members, this.diskGuard.refusesSends, CHECK_EVERY_MS);
    this.#hasChecked = true;
  }
}
