import type { WorkloadName } from "../src/workloads/workloads.js";

export interface Bug {
  readonly name: string;
  /** From the repository's packages folder. */
  readonly file: string;
  /** Must stand in the file exactly once. */
  readonly right: string;
  readonly wrong: string;
  /** The workload that can show it, if it needs a particular one. */
  readonly workload?: WorkloadName;
}

export const BUGS: readonly Bug[] = [
  {
    name: "ack before fsync",
    file: "commitlog/src/segment.ts",
    right: "await file.write(this.#end.position, chunks);\n      await file.sync();",
    wrong: "await file.write(this.#end.position, chunks);",
  },
  {
    name: "follower accepts before its write is durable",
    file: "raft/src/raft.ts",
    right: 'this.#promise(from, { kind: "appendAccepted", matchIndex,',
    wrong: 'this.#send(from, { kind: "appendAccepted", matchIndex,',
  },
  {
    name: "no fsync of a directory",
    file: "commitlog/src/envelope.ts",
    right: "await disk.syncDirectory(dirname(path));",
    wrong: "",
  },
  {
    name: "vote not persisted",
    file: "raft/src/raft.ts",
    right: "this.#save({ vote: request.from });",
    wrong: "this.#state = { ...this.#state, vote: request.from };",
  },
  {
    name: "two votes in a term",
    file: "raft/src/raft.ts",
    right: "const free = vote === null || vote === request.from;",
    wrong: "const free = true;",
  },
  {
    name: "vote for a shorter log",
    file: "raft/src/raft.ts",
    right: "if (recovering || comparePoints(last, this.#log.last) < 0)",
    wrong: "if (recovering)",
  },
  {
    name: "commit of an earlier term by counting",
    file: "raft/src/leader.ts",
    right: "if (index >= this.firstIndex) this.#log.commitThrough(index);",
    wrong: "this.#log.commitThrough(index);",
  },
  {
    name: "a wiped node voting",
    file: "raft/src/formation.ts",
    right: "recovering: !founding.founders.some(({ storeId }) => storeId === this.#self.storeId)",
    wrong: "recovering: false",
  },
  {
    name: "a shortened node voting by what it has left",
    file: "raft/src/raft.ts",
    right: 'return this.#stranded ? "refused" : "conceded";',
    wrong: 'return "granted";',
  },
  {
    name: "delivery before commit",
    file: "broker/src/replica/replica.ts",
    right: "this.#repair === null ? Math.min(commitIndex, durableIndex) : 0",
    wrong: 'this.#repair === null ? Math.min(this.status.role === "leader" ? Infinity : commitIndex, durableIndex) : 0',
  },
  {
    name: "no checksum on read",
    file: "commitlog/src/frame.ts",
    right: "kind === undefined || bytes.readUInt32LE(at + 4) !== crc32(data)",
    wrong: "kind === undefined",
  },
  {
    name: "no scrub",
    file: "broker/src/replica/scrubber.ts",
    right: "if (context.config.scrubBytesPerSecond > 0) this.#stepAfter(REST_MS);",
    wrong: "",
  },
  {
    name: "no deduplication",
    file: "broker/src/state/producers.ts",
    right: "    if (firstSequence < lane.nextSequence) {",
    wrong:
      "    if (receipts.some((run) => run.firstSequence === firstSequence)) lane.nextSequence = firstSequence;\n" +
      "    if (firstSequence < lane.nextSequence) {",
  },
  {
    name: "no gap refusal",
    file: "broker/src/state/producers.ts",
    right: 'if (firstSequence > lane.nextSequence) return refused("OUT_OF_SEQUENCE", "an earlier batch is missing");',
    wrong: "lane.nextSequence = firstSequence;",
  },
  {
    name: "a failed send does not block its key",
    file: "client/src/producer/order-key.ts",
    right: "if (key?.block) throw key.block.error;",
    wrong: "",
  },
  {
    name: "an unknown outcome reported as refused",
    file: "client/src/producer/ledger.ts",
    right: "send.reject(sendError(error, outcome, send.messageIds[0]));",
    wrong: 'send.reject(sendError(error, key === null ? "refused" : outcome, send.messageIds[0]));',
  },
  {
    name: "no fencing",
    file: "broker/src/state/progress.ts",
    right: "return this.owner === consumerId && this.epoch === epoch;",
    wrong: "return true;",
  },
  {
    name: "a new owner starts one message late",
    file: "broker/src/delivery/feed.ts",
    right: "this.#window = window;",
    wrong: "this.#window = window;\n    this.#cursor = progress.floor > 0 ? progress.floor + 1 : 0;",
  },
  {
    name: "progress left out of the checkpoint",
    file: "broker/src/state/progress.ts",
    right: "return { floor, owner,",
    wrong: "return { floor: 0, owner,",
  },
  {
    name: "a returning group starts anew",
    file: "broker/src/state/subscriptions.ts",
    right: "const earlier = this.get(command);",
    wrong: 'const earlier = start === "last" ? undefined : this.get(command);',
  },
  {
    name: "a leader with a hung disk stays",
    file: "raft/src/raft.ts",
    right:
      "if (!role.leader.tick() || hung) this.#follow(null);\n      else if (role.leader.outrun && !role.leader.transferring) this.transferLeadership();",
    wrong: "if (!role.leader.tick()) this.#follow(null);",
  },
  {
    name: "an ack covers the messages before it",
    workload: "concurrent",
    file: "broker/src/state/progress.ts",
    right: "this.acked.add(from, to);",
    wrong: "this.acked.add(0, to);",
  },
  {
    name: "attempts are counted per owner",
    workload: "concurrent",
    file: "broker/src/state/subscriptions.ts",
    right: "queue.epoch++;",
    wrong: "queue.epoch++;\n      queue.retries.clear();",
  },
  {
    name: "a failed message does not hold up its key",
    workload: "by-key",
    file: "broker/src/delivery/feed.ts",
    right: "lane?.gates.add(offset);",
    wrong: "",
  },
  {
    name: "messages that cross a failure are kept",
    workload: "by-key",
    file: "client/src/consumer/holding.ts",
    right: "if (lane.id !== 0) this.#dropWaiting(lane, behind);",
    wrong: "",
  },
  {
    name: "a retry does not wait",
    workload: "by-key",
    file: "broker/src/delivery/feed.ts",
    right: "!== undefined) this.#await(retry, nowMs + retry.delayMs)",
    wrong: "!== undefined) this.#await(retry, nowMs)",
  },
  {
    name: "one retry too few",
    workload: "dead-letters",
    file: "broker/src/delivery/bookkeeper.ts",
    right: "this.#hello.maxRetries ??",
    wrong: "(this.#hello.maxRetries === undefined ? undefined : this.#hello.maxRetries - 1) ??",
  },
  {
    name: "a redrive that only forgets",
    workload: "dead-letters",
    file: "broker/src/state/progress.ts",
    right: "if (this.isOpen(offset)) return true;",
    wrong: "if (offset >= 0) return true;",
  },
  {
    name: "a dead letter takes the next message along",
    workload: "blocked",
    file: "broker/src/state/state-machine.ts",
    right: "progress.settle(offset, offset + 1);",
    wrong: "progress.settle(offset, offset + 2);",
  },
  {
    name: "a pull ack resolves before its commit",
    workload: "pull",
    file: "client/src/consumer/pull-consumer.ts",
    right: "await this.#committed(tickets);",
    wrong: "void tickets;",
  },
  {
    name: "instances share their progress",
    workload: "broadcast",
    file: "broker/src/delivery/subscribe.ts",
    right: 'terms?.sharing === "broadcast" ? instance : ""',
    wrong: 'terms?.sharing === "broadcast" ? instance.slice(1) : ""',
  },
  {
    name: "BETWEEN leaves out its upper end",
    workload: "filters",
    file: "protocol/src/filter/sql.ts",
    right: 'this.#comparison(left, "<=")',
    wrong: 'this.#comparison(left, "<")',
  },
  {
    name: "a time is found one batch late",
    workload: "resets",
    file: "broker/src/indexes/queue-index.ts",
    right: "run.timeMs >= timeMs",
    wrong: "run.timeMs > timeMs",
  },
  {
    name: "a timer fires early",
    workload: "delayed",
    file: "broker/src/leader/admission.ts",
    right: "by.value : nowMs + by.value",
    wrong: "by.value - 50 : nowMs + by.value",
  },
  {
    name: "a timer and a cancellation do not take turns",
    workload: "delayed",
    file: "broker/src/held/timekeeper.ts",
    right: "due.map(claimOf)",
    wrong: "due.slice(0, 0).map(claimOf)",
  },
  {
    name: "a new leader forgets the timers",
    workload: "delayed",
    file: "broker/src/held/timekeeper.ts",
    right: "if (desk.tenure.state.heldMessages > 0) this.#next = startOf(0);",
    wrong: "",
  },
  {
    name: "a later decision overrules the first",
    workload: "transactions",
    file: "broker/src/held/decide.ts",
    right: 'if (state.fate === "pending") {',
    wrong: 'if (state.fate !== "released") {',
  },
  {
    name: "dedup keys in flight are not counted",
    workload: "dedup",
    file: "broker/src/leader/duplicates.ts",
    right: "await desk.claims.take(names)",
    wrong: "await desk.claims.take([])",
  },
  {
    name: "a batch is sent message by message",
    workload: "batches",
    file: "client/src/producer/producer.ts",
    right: 'return new Promise((resolve, reject) => this.#submit(list, "batch", resolve, reject));',
    wrong:
      "return Promise.all(list.map((message, i) => this.send({ ...message, queueId: i > 2 ? 0 : message.queueId })));",
  },
  {
    name: "a look-up misses what is not flushed",
    workload: "look-ups",
    file: "broker/src/reading/look-ups.ts",
    right: "reader.withFlushedIndex(",
    wrong: "reader.withIndex(",
  },
  {
    name: "messages expire at half their time",
    workload: "ordered",
    file: "broker/src/retention/reaper.ts",
    right: "+ keepMs > nowMs",
    wrong: "+ keepMs / 2 > nowMs",
  },
  {
    name: "a consumer is not told what it missed",
    workload: "ordered",
    file: "broker/src/state/progress.ts",
    right: "this.untold += open.count;",
    wrong: "",
  },
  {
    name: "the start's checkpoint is of a later state",
    workload: "ordered",
    file: "broker/src/retention/move-start.ts",
    right: "const checkpoint = state.save();",
    wrong: "const checkpoint = tenure.state.save();",
  },
  {
    name: "segments go before the start is saved",
    workload: "ordered",
    file: "commitlog/src/group-commit.ts",
    right: "await this.#sidecars.saveStart(start);",
    wrong: "",
  },
  {
    name: "a checkpoint forgets the changes of members",
    workload: "ordered",
    file: "raft/src/raft.ts",
    right: "members: log.membersAt(start.index)",
    wrong: "members: founders(this.#config.voters)",
  },
];
