export interface Bug {
  readonly name: string;
  /** From the repository's packages folder. */
  readonly file: string;
  /** Must stand in the file exactly once. */
  readonly right: string;
  readonly wrong: string;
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
    right: 'this.#promise(from, { kind: "appendAccepted"',
    wrong: 'this.#send(from, { kind: "appendAccepted"',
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
    right: "send.reject(sendError(error, outcome, send.messageId));",
    wrong: 'send.reject(sendError(error, key === null ? "refused" : outcome, send.messageId));',
  },
  {
    name: "no fencing",
    file: "broker/src/state/subscriptions.ts",
    right: "const fenced = queue?.owner !== command.consumerId || queue.epoch !== epoch;",
    wrong: "const fenced = queue === undefined;",
  },
  {
    name: "a new owner starts one message late",
    file: "broker/src/delivery/coordinator.ts",
    right: "holder.grant({ queueId, epoch }, floor);",
    wrong: "holder.grant({ queueId, epoch }, floor > 0 ? floor + 1 : 0);",
  },
  {
    name: "progress left out of the checkpoint",
    file: "broker/src/state/state-machine.ts",
    right: "subscriptions: this.subscriptions.all(),",
    wrong:
      "subscriptions: this.subscriptions.all().map((s) => ({ ...s, queues: s.queues.map((q) => ({ ...q, floor: 0 })) })),",
  },
  {
    name: "a returning group starts anew",
    file: "broker/src/state/subscriptions.ts",
    right: "if (earlier !== undefined && earlier.queues.length > 0) return;",
    wrong:
      'if (start === "last" && this.#byKey.delete(key)) return this.subscribe({ group, topic, start }, queueEnds);\n' +
      "    if (earlier !== undefined && earlier.queues.length > 0) return;",
  },
  {
    name: "a leader with a hung disk stays",
    file: "raft/src/raft.ts",
    right:
      "if (!role.leader.tick() || hung) this.#follow(null);\n      else if (role.leader.outrun && !role.leader.transferring) this.transferLeadership();",
    wrong: "if (!role.leader.tick()) this.#follow(null);",
  },
];
