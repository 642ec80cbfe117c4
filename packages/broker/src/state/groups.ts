import { type ConsumerGroup, deadLetterGroup, type GroupSettings, RangeSet } from "@ordomq/protocol";

interface Group {
  readonly settings: GroupSettings;
  /** Offsets among the group's dead letters. */
  readonly redriven: RangeSet;
}

/** What is kept for a consumer group as a whole. A group that only ever subscribed has nothing here. */
export class Groups {
  readonly #byName = new Map<string, Group>();

  constructor(groups: readonly ConsumerGroup[]) {
    for (const { settings, redriven } of groups) {
      if (settings !== undefined) this.#byName.set(settings.group, { settings, redriven: new RangeSet(redriven) });
    }
  }

  get size(): number {
    return this.#byName.size;
  }

  save(): ConsumerGroup[] {
    return [...this.#byName.values()].map(({ settings, redriven }) => ({ settings, redriven: [...redriven.bounds] }));
  }

  get(name: string): Readonly<Group> | undefined {
    return this.#byName.get(name);
  }

  /** The group whose dead letters are in this topic. */
  ofLetters(topic: string): Readonly<Group> | undefined {
    return this.get(deadLetterGroup(topic));
  }

  update({ group, maxRetries, orderly, broadcast, enabled, clearMaxRetries }: GroupSettings): void {
    const { settings } = this.ensure(group);
    settings.maxRetries = clearMaxRetries ? undefined : (maxRetries ?? settings.maxRetries);
    settings.orderly = orderly ?? settings.orderly;
    settings.broadcast = broadcast ?? settings.broadcast;
    settings.enabled = enabled ?? settings.enabled;
  }

  /** Which dead letters were redriven is kept for as long as they are. */
  forgetSettings(name: string): void {
    const { redriven } = this.ensure(name);
    this.#byName.delete(name);
    if (!redriven.empty) this.ensure(name).redriven.addAll(redriven.bounds);
  }

  ensure(name: string): Group {
    const group = this.#byName.get(name) ?? {
      settings: { group: name, clearMaxRetries: false },
      redriven: new RangeSet(),
    };
    this.#byName.set(name, group);
    return group;
  }
}
