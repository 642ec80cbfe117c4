/** The links by which an item is in a `LinkedQueue`. Only that class uses them. */
export interface Linked<T> {
  previous: T | null;
  next: T | null;
}

/**
 * A first-in, first-out queue from which any item can be removed. An item can be in only one such queue. Unlike a `Set`,
 * it allocates nothing when the same items leave and return for every message.
 */
export class LinkedQueue<T extends Linked<T>> {
  #first: T | null = null;
  #last: T | null = null;
  #size = 0;

  get first(): T | null {
    return this.#first;
  }

  get size(): number {
    return this.#size;
  }

  /** An item that is in the queue already keeps its place. */
  push(item: T): void {
    if (!this.#has(item)) this.#insert(item, this.#last, null);
  }

  /** Adds the item at the front, or moves it there. */
  unshift(item: T): void {
    this.remove(item);
    this.#insert(item, null, this.#first);
  }

  remove(item: T): void {
    if (!this.#has(item)) return;
    this.#link(item.previous, item.next);
    item.previous = item.next = null;
    this.#size--;
  }

  #has(item: T): boolean {
    return item.previous !== null || item === this.#first;
  }

  #insert(item: T, previous: T | null, next: T | null): void {
    this.#link(previous, item);
    this.#link(item, next);
    this.#size++;
  }

  #link(previous: T | null, next: T | null): void {
    if (previous === null) this.#first = next;
    else previous.next = next;
    if (next === null) this.#last = previous;
    else next.previous = previous;
  }
}
