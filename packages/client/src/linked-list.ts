/** The place of one value in a `LinkedList`. Whoever may need to remove the value keeps its link. */
export class Link<T> {
  readonly value: T;
  list: LinkedList<T> | null;
  previous: Link<T> | null;
  next: Link<T> | null = null;

  constructor(value: T, list: LinkedList<T>, previous: Link<T> | null) {
    this.value = value;
    this.list = list;
    this.previous = previous;
  }
}

/**
 * A list in the order of insertion, from which any value can be removed in constant time.
 *
 * A `Set` offers the same, but not for values that come and go with every message. V8 then replaces the set's table
 * again and again, and each discarded table refers to the next. Once one of them is in the old generation, every later
 * table and every value in it is moved there too, which took a quarter of a busy producer's time.
 */
export class LinkedList<T> {
  #first: Link<T> | null = null;
  #last: Link<T> | null = null;
  #size = 0;

  get size(): number {
    return this.#size;
  }

  get first(): T | undefined {
    return this.#first?.value;
  }

  add(value: T): Link<T> {
    const link = new Link(value, this, this.#last);
    if (this.#last === null) this.#first = link;
    else this.#last.next = link;
    this.#last = link;
    this.#size++;
    return link;
  }

  addFirst(value: T): Link<T> {
    const link = new Link(value, this, null);
    link.next = this.#first;
    if (this.#first === null) this.#last = link;
    else this.#first.previous = link;
    this.#first = link;
    this.#size++;
    return link;
  }

  has(link: Link<T> | null): link is Link<T> {
    return link?.list === this;
  }

  /** Returns false if the link is not in this list. */
  delete(link: Link<T> | null): boolean {
    if (!this.has(link)) return false;
    const { previous, next } = link;
    if (previous === null) this.#first = next;
    else previous.next = next;
    if (next === null) this.#last = previous;
    else next.previous = previous;
    link.list = link.previous = link.next = null;
    this.#size--;
    return true;
  }

  /** Removes and returns the first value. */
  shift(): T | undefined {
    const link = this.#first;
    this.delete(link);
    return link?.value;
  }

  /** Removes and returns all values. */
  takeAll(): T[] {
    const values = this.toArray();
    while (this.#first !== null) this.delete(this.#first);
    return values;
  }

  /** The first `max` values, or all of them. */
  toArray(max: number = Infinity): T[] {
    const values: T[] = [];
    for (let link = this.#first; link !== null && values.length < max; link = link.next) values.push(link.value);
    return values;
  }
}
