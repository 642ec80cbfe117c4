/**
 * Runs the leader's work for clients in bounded slices, so that no load keeps Raft from its heartbeats and applies.
 *
 * Raft does not go through the scheduler, and so it runs between any two slices. A slice is bounded by the work that its
 * tasks count, because no time passes in the simulator while code runs. Work is counted in units of about a microsecond,
 * and a task that takes longer than it has counted is charged for the real time.
 *
 * The kinds of work get equal shares of the slices, and the clients get equal shares of a kind. One client's tasks of one
 * kind run in order. Callers bound the number of their waiting tasks, usually to one for each session.
 */
import { isTransient, OrdoError } from "@ordomq/protocol";
import type { Clock } from "@ordomq/runtime";
import { FairQueue, type Flow } from "./fair-queue.js";
import { type Leadership, type LeadershipListener, notLeader } from "./leadership.js";

const MIB = 1024 * 1024;
/** A slice ends with the task that reaches this much work. */
export const SLICE_WORK = 4000;
/** A kind of work, or a client, does this much work before the next one has its turn. */
const QUANTUM = 500;
/**
 * The limits on the bytes that are being read for clients, or wait in a buffer or a connection for them. Clients that
 * prefetch keep theirs for long, so they stop reading at a lower total, and leave the rest to the others.
 */
export const READ_BUDGET_BYTES = { leader: 32 * MIB, prefetching: 16 * MIB, client: 8 * MIB } as const;

/** A "read" task waits while its client has no room in the memory budget. Other work for consumers is "consume". */
export type WorkKind = "produce" | "read" | "consume" | "rebalance" | "background";

/** Identifies the party that work is done for, such as a connection. Only its identity matters. */
export type ClientId = object | string;

/** Returns the work that it has done or caused. A task should stay well below a slice, and leave the rest to another. */
export type Task = () => number;

interface ClientFlow extends Flow {
  readonly client: ClientId;
  readonly tasks: Task[];
}

interface KindFlow extends Flow {
  /** The clients that have tasks. A client is in `runnable` too, unless it waits for memory. */
  readonly clients: Map<ClientId, ClientFlow>;
  readonly runnable: FairQueue<ClientFlow>;
  /** Whether this is in the scheduler's queue of kinds. */
  queued: boolean;
}

interface Host {
  readonly clock: Clock;
  readonly halt: (cause: unknown) => void;
}

/** It lasts for one leadership, and drops its waiting tasks when that ends. */
export class WorkScheduler implements LeadershipListener {
  readonly #host: Host;
  readonly #flows: Record<WorkKind, KindFlow> = {
    produce: newKindFlow(),
    read: newKindFlow(),
    consume: newKindFlow(),
    rebalance: newKindFlow(),
    background: newKindFlow(),
  };
  readonly #kinds = new FairQueue<KindFlow>(QUANTUM);
  readonly #heldByClient = new Map<ClientId, number>();
  readonly #prefetching = new WeakSet<object>();
  readonly #awaitingMemory = new Map<ClientId, ClientFlow>();
  /** The `reject` of each promise that `turn` has returned and that is still open. */
  readonly #awaitingTurn = new Set<(error: OrdoError) => void>();
  #heldBytes = 0;
  #sliceWork = 0;
  #running = false;
  #drainScheduled = false;
  #ended = false;

  constructor(host: Host, leadership: Pick<Leadership, "addListener">) {
    this.#host = host;
    leadership.addListener(this);
  }

  /** The bytes that count against the memory budget. */
  get heldBytes(): number {
    return this.#heldBytes;
  }

  /** Whether the budget is used up. Only a client that holds nothing may read then, and it should read little. */
  get memoryIsTight(): boolean {
    return this.#heldBytes >= READ_BUDGET_BYTES.leader;
  }

  /**
   * Runs the task before returning if nothing waits and the slice has room, and otherwise in its turn. If a task throws
   * anything but a transient `OrdoError`, the node halts.
   */
  run(kind: Exclude<WorkKind, "read">, client: ClientId, task: Task): void {
    if (this.#ended) return;
    if (this.#running || !this.#kinds.empty || this.#sliceWork >= SLICE_WORK) this.enqueue(kind, client, task);
    else this.#execute(task);
  }

  /** Like `run`, but the task starts no earlier than in a microtask. Use this in the middle of applying an entry. */
  enqueue(kind: WorkKind, client: ClientId, task: Task): void {
    if (this.#ended) return;
    const kindFlow = this.#flows[kind];
    const waiting = kindFlow.clients.get(client);
    if (waiting !== undefined) return void waiting.tasks.push(task);
    const flow = { client, tasks: [task], credit: 0 };
    kindFlow.clients.set(client, flow);
    this.#makeRunnable(kindFlow, flow);
  }

  /** Resolves when asynchronous code may do this much work. Rejects if the leadership ends first. */
  turn(kind: Exclude<WorkKind, "read">, client: ClientId, work: number): Promise<void> {
    if (this.#ended) return Promise.reject(notLeader());
    return new Promise((resolve, reject) => {
      this.#awaitingTurn.add(reject);
      this.run(kind, client, () => {
        this.#awaitingTurn.delete(reject);
        resolve();
        return work;
      });
    });
  }

  /**
   * Visits the items in as many tasks as that takes, and then calls `done`. `visit` returns its work, as a task does.
   * An iterator over a map or a set follows the changes that are made between two tasks.
   */
  forEach<T>(
    kind: Exclude<WorkKind, "read">,
    client: ClientId,
    items: Iterator<T>,
    visit: (item: T) => number,
    done?: () => void,
  ): void {
    const task = (): number => {
      let work = 0;
      for (let next = items.next(); next.done !== true; next = items.next()) {
        if ((work += visit(next.value)) < QUANTUM) continue;
        this.enqueue(kind, client, task);
        return work;
      }
      done?.();
      return work;
    };
    this.enqueue(kind, client, task);
  }

  /** A client that holds nothing may always read, so clients that have stopped reading their replies block no other. */
  mayRead(client: ClientId): boolean {
    const held = this.#heldByClient.get(client) ?? 0;
    const prefetches = typeof client === "object" && this.#prefetching.has(client);
    const maxTotal = prefetches ? READ_BUDGET_BYTES.prefetching : READ_BUDGET_BYTES.leader;
    return held === 0 || (held < READ_BUDGET_BYTES.client && this.#heldBytes < maxTotal);
  }

  markPrefetching(client: object): void {
    this.#prefetching.add(client);
  }

  /** Counts bytes against the memory budget. Pass a negative number to give them back. */
  hold(client: ClientId, bytes: number): void {
    const held = (this.#heldByClient.get(client) ?? 0) + bytes;
    this.#heldBytes += bytes;
    if (held === 0) this.#heldByClient.delete(client);
    else this.#heldByClient.set(client, held);
    const flow = this.#awaitingMemory.get(client);
    if (flow === undefined || !this.mayRead(client)) return;
    this.#awaitingMemory.delete(client);
    this.#makeRunnable(this.#flows.read, flow);
  }

  onLeadershipEnd(): void {
    this.#ended = true;
    for (const reject of this.#awaitingTurn) reject(notLeader());
  }

  #makeRunnable(kindFlow: KindFlow, flow: ClientFlow): void {
    kindFlow.runnable.add(flow);
    if (!kindFlow.queued) this.#kinds.add(kindFlow);
    kindFlow.queued = true;
    if (this.#drainScheduled || this.#sliceWork >= SLICE_WORK) return;
    this.#drainScheduled = true;
    void Promise.resolve().then(() => this.#drain());
  }

  #drain(): void {
    this.#drainScheduled = true;
    while (!this.#ended && this.#sliceWork < SLICE_WORK) {
      const kindFlow = this.#kinds.current();
      if (kindFlow === undefined) break;
      this.#serve(kindFlow);
      if (!kindFlow.runnable.empty) continue;
      this.#kinds.removeCurrent();
      kindFlow.queued = false;
    }
    this.#drainScheduled = false;
  }

  /** Runs one task of the client whose turn it is, or sets that client aside until it has memory. */
  #serve(kindFlow: KindFlow): void {
    const flow = kindFlow.runnable.current();
    if (flow === undefined) return;
    if (kindFlow === this.#flows.read && !this.mayRead(flow.client)) {
      kindFlow.runnable.removeCurrent();
      this.#awaitingMemory.set(flow.client, flow);
      return;
    }
    const task = flow.tasks.shift();
    const work = task === undefined ? 0 : this.#execute(task);
    kindFlow.credit -= work;
    flow.credit -= work;
    if (flow.tasks.length > 0) return;
    kindFlow.runnable.removeCurrent();
    kindFlow.clients.delete(flow.client);
  }

  /** Returns the work that the task is charged for. */
  #execute(task: Task): number {
    const { clock, halt } = this.#host;
    const startMs = clock.now();
    let counted = 0;
    this.#running = true;
    try {
      counted = task();
    } catch (error) {
      if (!(error instanceof OrdoError && isTransient(error))) halt(error);
    }
    this.#running = false;
    // The upper limit keeps a pause of the process from costing one client many rounds.
    const work = Math.max(1, counted, Math.min(SLICE_WORK, 1000 * (clock.now() - startMs)));
    // A slice may span many turns of the event loop, so that a leader with little work schedules no turn of its own.
    if ((this.#sliceWork += work) >= SLICE_WORK) clock.defer(() => this.#beginSlice());
    return work;
  }

  #beginSlice(): void {
    this.#sliceWork = 0;
    this.#drain();
  }
}

function newKindFlow(): KindFlow {
  return { clients: new Map(), runnable: new FairQueue(QUANTUM), queued: false, credit: 0 };
}
