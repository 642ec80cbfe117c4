import type { Context } from "../context.js";
import { Dispatcher } from "../delivery/dispatcher.js";
import { CheckBacks } from "../held/check-backs.js";
import { Timekeeper } from "../held/timekeeper.js";
import { TimerScrubber } from "../held/timer-scrubber.js";
import { LoanOffice } from "../lending/loan-office.js";
import type { QueueReader } from "../reading/queue-reader.js";
import { Reaper } from "../retention/reaper.js";
import type { StateEvent } from "../state/observer.js";
import { Claims } from "./claims.js";
import type { Premises } from "./premises.js";
import { ProducerSessions } from "./producer-sessions.js";
import { Steward } from "./steward.js";
import type { Tenure } from "./tenure.js";

/** What exists only while this node serves as leader. */
export class Office {
  readonly context: Context;
  readonly tenure: Tenure;
  readonly reader: QueueReader;
  readonly claims: Claims;
  readonly producers: ProducerSessions;
  readonly checkBacks = new CheckBacks();
  readonly dispatcher: Dispatcher;
  readonly loans: LoanOffice;
  readonly premises: Premises;
  readonly steward: Steward;
  readonly reaper: Reaper;
  readonly timekeeper: Timekeeper;
  readonly timerScrubber: TimerScrubber;

  constructor(context: Context, tenure: Tenure, reader: QueueReader, premises: Premises, mayHandBack: () => boolean) {
    this.premises = premises;
    this.steward = new Steward(context, tenure, premises, mayHandBack);
    this.context = context;
    this.tenure = tenure;
    this.reader = reader;
    this.claims = new Claims(tenure, context.clock);
    this.producers = new ProducerSessions(context, tenure);
    this.dispatcher = new Dispatcher(context, tenure);
    this.loans = new LoanOffice(this);
    this.timekeeper = new Timekeeper({ context, tenure, reader, claims: this.claims }, this.checkBacks);
    this.timerScrubber = new TimerScrubber(this);
    this.reaper = new Reaper(this);
  }

  onEvent(event: StateEvent): void {
    if (event.kind === "stored") {
      this.context.tally.stored.add(event.queue.topic, event.run.count);
      this.dispatcher.onStored(event.queue);
    } else if (event.kind === "settled") {
      this.dispatcher.onSettled({ ...event, instance: "" }, event);
    } else if (event.kind === "held" || event.kind === "postponed") {
      this.timekeeper.onTimerSet(event.held);
    } else if (event.kind === "clocksSetBack") {
      this.context.log.warn(
        { byMs: event.byMs },
        "the group's clocks have been set back; earlier messages keep the times that the clocks showed then",
      );
    }
  }
}
