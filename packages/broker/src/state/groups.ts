import { type ConsumerGroup, type GroupSettings, RangeSet } from "@ordomq/protocol";

interface Group {
  settings: GroupSettings;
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

  ensure(name: string): Group {
    const group = this.#byName.get(name) ?? { settings: { group: name }, redriven: new RangeSet() };
    this.#byName.set(name, group);
    return group;
  }
}
