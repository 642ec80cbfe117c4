/** Manages this node's connections to the other nodes of its broker group. */
import type { CommitLog } from "@ordomq/commitlog";
import {
  type DiskUsage,
  LIMITS,
  type Member,
  OrdoError,
  type PeerChannel,
  PeerDefinition,
  type PeerFrame,
  type PeerHello,
} from "@ordomq/protocol";
import { initialMembers, type Member as RaftMember, type Message, type NodeId, votersOf } from "@ordomq/raft";
import { every, type Timer } from "@ordomq/runtime";
import type { Router, Stream, StreamListener } from "@ordomq/transport";
import { membersOf } from "../../config.js";
import type { NodeContext } from "../../node-context.js";
import type { Replica } from "../replica.js";
import { AddressBook } from "./address-book.js";
import { checkHello, helloTo, type LocalNode } from "./handshake.js";
import { InboundLink, KEEPALIVE_MS } from "./inbound-link.js";
import { MajorityClock } from "./majority-clock.js";
import { toFrame, toMessage } from "./raft-frames.js";

const MAX_CALLERS = 2 * LIMITS.members;

export interface PeersHost {
  readonly groupFormat: number;
  readonly disk: DiskUsage;
  readonly stopping: boolean;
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
export class Peers implements LocalNode {
  readonly clock: MajorityClock;
  readonly addressBook: AddressBook;
  readonly #context: NodeContext;
  readonly #store: CommitLog;
  readonly #host: PeersHost;
  readonly #outbound: Record<PeerChannel, Map<NodeId, Stream<PeerFrame>>> = { control: new Map(), bulk: new Map() };
  readonly #inbound = new Map<NodeId, { readonly address: string; readonly links: InboundLink[] }>();
  #members: readonly RaftMember[];
  #replica: Replica | null = null;
  #keepalive: Timer | null = null;

  constructor(context: NodeContext, store: CommitLog, host: PeersHost) {
    this.clock = new MajorityClock(context.clock);
    this.addressBook = new AddressBook(context.clock, context.config.peers);
    this.#context = context;
    this.#store = store;
    this.#host = host;
    this.#members = initialMembers(membersOf(context.config));
  }

  get config(): LocalNode["config"] {
    return this.#context.config;
  }

  get identity(): LocalNode["identity"] {
    return this.#store.identity;
  }

  get groupFormat(): number {
    return this.#host.groupFormat;
  }

  get members(): Member[] {
    const { nodeId: self, advertisedAddress } = this.config;
    return this.#members.map(({ id: nodeId }) => ({
      nodeId,
      address: nodeId === self ? advertisedAddress : (this.addressBook.get(nodeId)?.hello.clientAddress ?? ""),
    }));
  }

  /** The peer address of each other member that has a known one. */
  get addresses(): Map<NodeId, string> {
    const others = this.#members.filter(({ id }) => id !== this.config.nodeId);
    const pairs = others.map(({ id }): [NodeId, string] => [id, this.addressBook.peerAddressOf(id, this.#members)]);
    return new Map(pairs.filter(([, address]) => address !== ""));
  }

  /** The nodes that listen to this one. */
  get callers(): NodeId[] {
    return [...this.#outbound.control.keys()];
  }

  /** Whether every voter that this node hears also listens to it. */
  get linkedToVoters(): boolean {
    return votersOf(this.#members).every(
      (id) =>
        this.#inbound.get(id)?.links.some(({ up }) => up) !== true ||
        Object.values(this.#outbound).every((channel) => channel.has(id)),
    );
  }

  serve(router: Router): void {
    router.unary(PeerDefinition.methods.introduce, (hello) => {
      this.#onHello(hello);
      // During a join, the store is no longer new, and its cluster identity is not durable yet.
      if (this.#store.joining) throw new OrdoError("UNAVAILABLE", "the peer is joining its broker group");
      const { nodeId, storeId, clusterIdentity } = this.#store.identity;
      if (clusterIdentity === null && this.#store.hardState.recovering)
        throw new OrdoError("UNAVAILABLE", "the peer has lost its store");
      if (clusterIdentity === null && this.config.joins)
        throw new OrdoError("UNAVAILABLE", "the peer is waiting to join an existing broker group");
      return { nodeId, storeId, askedBy: hello.storeId, clusterIdentity: clusterIdentity ?? undefined };
    });
    router.stream(PeerDefinition.methods.listen, (stream) => this.#accept(stream));
  }

  /** Call this once the node has joined its broker group. */
  connect(replica: Replica): void {
    this.#replica = replica;
    this.refreshMembers();
    this.#keepalive = every(this.#context.clock, KEEPALIVE_MS, () => {
      for (const channel of Object.values(this.#outbound))
        for (const stream of channel.values()) this.#sendKeepalive(stream);
      this.#updateLinks();
    });
  }

  /** Call when the replica's members may have changed. */
  refreshMembers(): void {
    if (this.#replica === null || this.#replica.members === this.#members) return;
    const before = this.#members;
    this.#members = this.#replica.members;
    this.clock.voters = votersOf(this.#members).filter((id) => id !== this.config.nodeId);
    this.#updateLinks();
    this.#reportMembers(before);
    this.#host.onMembersChanged();
  }

  send(message: Message): void {
    const channel = message.kind === "append" || message.kind === "installSnapshot" ? "bulk" : "control";
    const stream = this.#outbound[channel].get(message.to);
    // On a congested stream, only appends with entries are sent, since Raft's in-flight window already bounds them. Any
    // other message is dropped, and is sent again if it is still needed.
    if (stream?.congested === true && (message.kind !== "append" || message.entries.length === 0)) return;
    stream?.send(toFrame(message));
  }

  close(): void {
    this.#replica = null;
    this.#keepalive?.cancel();
    for (const { links } of this.#inbound.values()) for (const link of links) link.close();
    this.#inbound.clear();
    for (const channel of Object.values(this.#outbound)) for (const stream of channel.values()) stream.close();
  }

  #reportMembers(before: readonly RaftMember[]): void {
    const { config, log } = this.#context;
    const [idsBefore, ids] = [before, this.#members].map((members) => members.map(({ id }) => id).toSorted());
    if (config.mode !== "raft" || ids === undefined || ids.join() === idsBefore?.join()) return;
    const listed = membersOf(config);
    if (!ids.includes(config.nodeId)) {
      log.warn(
        { members: ids },
        "this node is not a member according to its log; it is waiting for `ordo admin addNode`",
      );
    } else if (ids.join() !== listed.join()) {
      log.warn({ members: ids, listed }, "dLegerPeers is out of date; the membership in the log takes precedence");
    }
  }

  #updateLinks(): void {
    const replica = this.#replica;
    if (replica === null) return;
    const { nodeId } = this.config;
    const own = this.#members.find(({ id }) => id === nodeId);
    // Only a voter needs to hear from a read replica or a slave, since only a voter can lead.
    const members = this.#members.flatMap(({ id, role }) => (role === "reader" && own?.role !== "voter" ? [] : id));
    const wanted = new Set([
      ...members,
      ...this.callers,
      ...(own === undefined ? this.addressBook.configured.keys() : []),
    ]);
    wanted.delete(nodeId);
    for (const [id, { address, links }] of this.#inbound) {
      if (wanted.has(id) && address === this.addressBook.peerAddressOf(id, this.#members)) continue;
      for (const link of links) link.close();
      this.#inbound.delete(id);
      this.clock.forget(id);
    }
    for (const id of wanted) {
      const address = this.addressBook.peerAddressOf(id, this.#members);
      if (address !== "" && !this.#inbound.has(id))
        this.#inbound.set(id, { address, links: this.#listenTo(id, address, replica) });
    }
  }

  #listenTo(id: NodeId, address: string, replica: Replica): InboundLink[] {
    const { config, log } = this.#context;
    let problem: string | null = "";
    const reportProblem = (next: string): void => {
      if (problem !== next) log.warn({ peer: id, cause: next }, "no connection to a peer");
      problem = next;
    };
    const link = (channel: PeerChannel): InboundLink =>
      new InboundLink(this.#context, address, () => helloTo(id, channel, this), {
        onUp: (): void => {
          replica.peerConnected(id);
          if (channel === "control" && problem !== null) log.info({ peer: id }, "connected to a peer");
          if (channel === "control") problem = null;
        },
        onFrame: ({ body, term, wallMs, disk, stopping }): void => {
          if (body !== undefined) return replica.step(toMessage(body, term, id, config.nodeId));
          if (channel !== "control") return;
          this.clock.observe(id, wallMs);
          this.addressBook.onKeepalive(id, disk, stopping);
        },
        onDialFailed: (error): void => {
          if (channel !== "control") return;
          replica.peerDown(id);
          reportProblem(error?.message ?? "the peer closed the connection");
        },
        onSilent: (): void => {
          reportProblem("the peer is silent");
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
        if (caller !== null) throw new OrdoError("INVALID_ARGUMENT", "a peer may send only one hello on a stream");
        this.#onHello(hello);
        if (this.#replica === null || hello.groupId === "")
          throw new OrdoError("UNAVAILABLE", "the peer has not joined yet");
        const streams = this.#outbound[hello.channel];
        if (streams.size >= MAX_CALLERS && !this.#members.some(({ id }) => id === hello.from)) {
          throw new OrdoError("LIMIT_EXCEEDED", "too many nodes that are not members are connected");
        }
        caller = hello;
        streams.get(hello.from)?.close();
        streams.set(hello.from, stream);
        this.#sendKeepalive(stream);
        this.#replica.peerConnected(hello.from);
        for (const link of this.#inbound.get(hello.from)?.links ?? []) link.dialIfDisconnected();
        this.#updateLinks();
      },
      onClose: (): void => {
        if (caller !== null) this.#outbound[caller.channel].delete(caller.from);
      },
    };
  }

  #onHello(hello: PeerHello): void {
    checkHello(hello, this);
    const moved = this.addressBook.get(hello.from)?.hello.clientAddress !== hello.clientAddress;
    this.addressBook.onHello(hello, this.#members);
    if (moved) this.#host.onMembersChanged();
  }

  #sendKeepalive(stream: Stream<PeerFrame>): void {
    if (!stream.congested)
      stream.send({
        wallMs: Math.max(0, this.#context.clock.wallNow()),
        term: 0,
        body: undefined,
        disk: this.#host.disk,
        stopping: this.#host.stopping,
      });
  }
}
