import type { CommitLog } from "@ordomq/commitlog";
import {
  type DiskLevel,
  every,
  LIMITS,
  type Member,
  OrdoError,
  PeerDefinition,
  type PeerFrame,
  type PeerHello,
  type PeerLane,
  type Router,
  type Stream,
  type StreamListener,
  type Timer,
} from "@ordomq/protocol";
import { founders, type Member as RaftMember, type Message, type NodeId, votersOf } from "@ordomq/raft";
import { membersOf } from "../config.js";
import type { Context } from "../context.js";
import type { Replica } from "../replica/replica.js";
import { AddressBook } from "./address-book.js";
import { checkHello, helloTo, type Self } from "./handshake.js";
import { InboundLink, KEEPALIVE_MS } from "./inbound-link.js";
import { MajorityClock } from "./majority-clock.js";
import { toFrame, toMessage } from "./wire.js";

const MAX_CALLERS = 2 * LIMITS.members;

export interface PeersOwner {
  readonly groupFormat: number;
  readonly disk: DiskLevel;
  /** The membership, or the client address of a member, has changed. */
  onMembersChanged(): void;
}

/**
 * This node's connections to its peers, which carry Raft messages and keepalives. Like the network itself, they may
 * drop any message.
 *
 * The receiver dials: a node opens a `Listen` stream to each peer that it wants to hear from. Those are the members in
 * its own log, and any node of the broker group that listens to it, since that one may be a leader which joined while
 * this node was down.
 */
export class Peers implements Self {
  readonly clock: MajorityClock;
  readonly book: AddressBook;
  readonly #context: Context;
  readonly #store: CommitLog;
  readonly #owner: PeersOwner;
  readonly #outbound: Record<PeerLane, Map<NodeId, Stream<PeerFrame>>> = { control: new Map(), bulk: new Map() };
  readonly #inbound = new Map<NodeId, { readonly address: string; readonly links: InboundLink[] }>();
  #members: readonly RaftMember[];
  #replica: Replica | null = null;
  #keepalive: Timer | null = null;

  constructor(context: Context, store: CommitLog, owner: PeersOwner) {
    this.clock = new MajorityClock(context.clock);
    this.book = new AddressBook(context.clock, context.config.peers);
    this.#context = context;
    this.#store = store;
    this.#owner = owner;
    this.#members = founders(membersOf(context.config));
  }

  get config(): Self["config"] {
    return this.#context.config;
  }

  get identity(): Self["identity"] {
    return this.#store.identity;
  }

  get groupFormat(): number {
    return this.#owner.groupFormat;
  }

  get members(): Member[] {
    const { nodeId: self, advertisedAddress } = this.config;
    return this.#members.map(({ id: nodeId }) => ({
      nodeId,
      address: nodeId === self ? advertisedAddress : (this.book.get(nodeId)?.hello.clientAddress ?? ""),
    }));
  }

  /** The nodes that listen to this one. */
  get callers(): NodeId[] {
    return [...this.#outbound.control.keys()];
  }

  /** Whether every voter that this node hears also listens to it. */
  get heardByVoters(): boolean {
    return votersOf(this.#members).every(
      (id) =>
        this.#inbound.get(id)?.links.some(({ up }) => up) !== true ||
        Object.values(this.#outbound).every((lane) => lane.has(id)),
    );
  }

  serve(router: Router): void {
    router.unary(PeerDefinition.methods.introduce, (hello) => {
      this.#meet(hello);
      // During a join, the store is no longer new, and its cluster identity is not durable yet.
      if (this.#store.joining) throw new OrdoError("UNAVAILABLE", "the peer is joining its group");
      const { nodeId, storeId, founding } = this.#store.identity;
      if (founding === null && this.#store.hardState.recovering)
        throw new OrdoError("UNAVAILABLE", "the peer has lost its store");
      if (founding === null && this.config.joins) throw new OrdoError("UNAVAILABLE", "the peer forms no group");
      return { nodeId, storeId, askedBy: hello.storeId, founding: founding ?? undefined };
    });
    router.stream(PeerDefinition.methods.listen, (stream) => this.#accept(stream));
  }

  /** Call this once the node has joined its broker group. */
  connect(replica: Replica): void {
    this.#replica = replica;
    this.followMembers();
    this.#keepalive = every(this.#context.clock, KEEPALIVE_MS, () => {
      for (const lane of Object.values(this.#outbound)) for (const stream of lane.values()) this.#sendKeepalive(stream);
      this.#relink();
    });
  }

  /** Call when the replica's members may have changed. */
  followMembers(): void {
    if (this.#replica === null || this.#replica.members === this.#members) return;
    const before = this.#members;
    this.#members = this.#replica.members;
    this.clock.voters = votersOf(this.#members).filter((id) => id !== this.config.nodeId);
    this.#relink();
    this.#reportMembers(before);
    this.#owner.onMembersChanged();
  }

  send(message: Message): void {
    const stream = this.#outbound[message.kind === "append" || message.kind === "install" ? "bulk" : "control"].get(
      message.to,
    );
    // Raft's window bounds the entries on their way. Everything else is sent again if it still matters.
    if (stream?.congested === true && (message.kind !== "append" || message.entries.length === 0)) return;
    stream?.send(toFrame(message));
  }

  close(): void {
    this.#replica = null;
    this.#keepalive?.cancel();
    for (const { links } of this.#inbound.values()) for (const link of links) link.close();
    this.#inbound.clear();
    for (const lane of Object.values(this.#outbound)) for (const stream of lane.values()) stream.close();
  }

  #reportMembers(before: readonly RaftMember[]): void {
    const { config, log } = this.#context;
    const [were, ids] = [before, this.#members].map((members) => members.map(({ id }) => id).toSorted());
    if (config.mode !== "raft" || ids === undefined || ids.join() === were?.join()) return;
    const listed = membersOf(config);
    if (!ids.includes(config.nodeId)) {
      log.warn({ members: ids }, "this node is no member as far as it knows; it waits for `ordo admin addNode`");
    } else if (ids.join() !== listed.join()) {
      log.warn({ members: ids, listed }, "dLegerPeers is out of date; the members in the log count");
    }
  }

  #relink(): void {
    const replica = this.#replica;
    if (replica === null) return;
    const { nodeId } = this.config;
    const own = this.#members.find(({ id }) => id === nodeId);
    // Two nodes of which neither can lead have nothing to say to each other.
    const members = this.#members.flatMap(({ id, seat }) => (seat === "reader" && own?.seat !== "voter" ? [] : id));
    const wanted = new Set([...members, ...this.callers, ...(own === undefined ? this.book.configured.keys() : [])]);
    wanted.delete(nodeId);
    for (const [id, { address, links }] of this.#inbound) {
      if (wanted.has(id) && address === this.book.peerAddressOf(id, this.#members)) continue;
      for (const link of links) link.close();
      this.#inbound.delete(id);
      this.clock.forget(id);
    }
    for (const id of wanted) {
      const address = this.book.peerAddressOf(id, this.#members);
      if (address !== "" && !this.#inbound.has(id))
        this.#inbound.set(id, { address, links: this.#listenTo(id, address, replica) });
    }
  }

  #listenTo(id: NodeId, address: string, replica: Replica): InboundLink[] {
    const { config, log } = this.#context;
    let problem: string | null = "";
    const noteProblem = (next: string): void => {
      if (problem !== next) log.warn({ peer: id, cause: next }, "no link from a peer");
      problem = next;
    };
    const link = (lane: PeerLane): InboundLink =>
      new InboundLink(this.#context, address, () => helloTo(id, lane, this), {
        onUp: (): void => {
          replica.peerConnected(id);
          if (lane === "control" && problem !== null) log.info({ peer: id }, "linked to a peer");
          if (lane === "control") problem = null;
        },
        onFrame: ({ body, term, wallMs, disk }): void => {
          if (body !== undefined) return replica.step(toMessage(body, term, id, config.nodeId));
          if (lane !== "control") return;
          this.clock.observe(id, wallMs);
          this.book.hear(id, disk);
        },
        onDialFailed: (error): void => {
          if (lane !== "control") return;
          replica.peerGone(id);
          noteProblem(error?.message ?? "the peer hung up");
        },
        onSilent: (): void => {
          noteProblem("the peer is silent");
          for (const each of links) each.dial();
        },
      });
    const links = [link("control"), link("bulk")];
    return links;
  }

  #accept(stream: Stream<PeerFrame>): StreamListener<PeerHello> {
    let caller: PeerHello | null = null;
    return {
      onMessage: (hello): void => {
        if (caller !== null) throw new OrdoError("INVALID_ARGUMENT", "a peer greets once");
        this.#meet(hello);
        if (this.#replica === null || hello.groupId === "")
          throw new OrdoError("UNAVAILABLE", "the peer has not joined yet");
        const streams = this.#outbound[hello.lane];
        if (streams.size >= MAX_CALLERS && !this.#members.some(({ id }) => id === hello.from)) {
          throw new OrdoError("LIMIT_EXCEEDED", "too many nodes that are no members are connected");
        }
        caller = hello;
        streams.get(hello.from)?.close();
        streams.set(hello.from, stream);
        this.#sendKeepalive(stream);
        this.#replica.peerConnected(hello.from);
        for (const link of this.#inbound.get(hello.from)?.links ?? []) link.hurry();
        this.#relink();
      },
      onClose: (): void => {
        if (caller !== null) this.#outbound[caller.lane].delete(caller.from);
      },
    };
  }

  #meet(hello: PeerHello): void {
    checkHello(hello, this);
    const moved = this.book.get(hello.from)?.hello.clientAddress !== hello.clientAddress;
    this.book.meet(hello, this.#members);
    if (moved) this.#owner.onMembersChanged();
  }

  #sendKeepalive(stream: Stream<PeerFrame>): void {
    if (!stream.congested)
      stream.send({
        wallMs: Math.max(0, this.#context.clock.wallNow()),
        term: 0,
        body: undefined,
        disk: this.#owner.disk,
      });
  }
}
