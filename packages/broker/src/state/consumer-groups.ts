import { type ConsumerGroup, deadLetterGroup, type GroupSettings } from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";

interface ConsumerGroupState {
  readonly settings: GroupSettings;
  /** The offsets in the consumer group's dead-letter topic that have been redriven. */
  readonly redriven: RangeSet;
}

/**
 * Holds the replicated state of each consumer group as a whole: its settings, and which dead letters were redriven.
 * A consumer group that has only ever subscribed has no entry here.
 */
export class ConsumerGroups {
  readonly #byName = new Map<string, ConsumerGroupState>();

  constructor(groups: readonly ConsumerGroup[]) {
    for (const { settings, redriven } of groups) {
      if (settings !== undefined) this.#byName.set(settings.group, { settings, redriven: new RangeSet(redriven) });
    }
  }

  get size(): number {
    return this.#byName.size;
  }

  names(): Iterable<string> {
    return this.#byName.keys();
  }

  save(): ConsumerGroup[] {
    return [...this.#byName.values()].map(({ settings, redriven }) => ({ settings, redriven: [...redriven.bounds] }));
  }

  get(name: string): Readonly<ConsumerGroupState> | undefined {
    return this.#byName.get(name);
  }

  /** The consumer group whose dead letters are in this topic. */
  ofDeadLetterTopic(topic: string): Readonly<ConsumerGroupState> | undefined {
    return this.get(deadLetterGroup(topic));
  }

  update({ group, maxRetries, orderly, broadcast, enabled, clearMaxRetries }: GroupSettings): void {
    const { settings } = this.ensure(group);
    settings.maxRetries = clearMaxRetries ? undefined : (maxRetries ?? settings.maxRetries);
    settings.orderly = orderly ?? settings.orderly;
    settings.broadcast = broadcast ?? settings.broadcast;
    settings.enabled = enabled ?? settings.enabled;
  }

  /** The record of redriven dead letters stays, because the dead letters outlive the settings. */
  forgetSettings(name: string): void {
    const { redriven } = this.ensure(name);
    this.#byName.delete(name);
    if (!redriven.empty) this.ensure(name).redriven.addAll(redriven.bounds);
  }

  ensure(name: string): ConsumerGroupState {
    const group = this.#byName.get(name) ?? {
      settings: { group: name, clearMaxRetries: false },
      redriven: new RangeSet(),
    };
    this.#byName.set(name, group);
    return group;
  }
}
