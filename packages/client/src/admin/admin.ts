import type { BackupSource, LogPage } from "@ordomq/protocol";
import type { Cluster } from "@ordomq/routing";
import type { Receipt } from "../receipt.js";
import type { Placement } from "./admin-call.js";
import * as settings from "./consumer-group-settings.js";
import * as groups from "./consumer-groups.js";
import * as messages from "./messages.js";
import { changeNameServer, type NameServerOptions } from "./name-servers.js";
import * as nodes from "./nodes.js";
import * as members from "./raft-members.js";
import { backupSource, readLog } from "./read-log.js";
import * as reset from "./reset-offset.js";
import * as changes from "./topic-change.js";
import * as topics from "./topics.js";
import * as tracks from "./track-message.js";
import * as transactions from "./transactions.js";

/**
 * Manages topics, consumer groups and brokers, and looks messages up. Get it from `client.admin`.
 *
 * A change resolves once it is durable on a majority of each broker group that it affects. If it reaches only some of
 * them, it rejects with `PARTLY_DONE`, and repeating the call completes it.
 */
export class Admin {
  readonly #cluster: Cluster;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /**
   * Creates a topic. Resolves once the topic is durable on a majority of each of its broker groups. Repeating the call
   * with the same settings is harmless; other settings are refused with `TOPIC_CONFLICT`.
   */
  createTopic(options: topics.CreateTopicOptions): Promise<topics.TopicInfo> {
    return topics.createTopic(this.#cluster, options);
  }

  /**
   * Creates a topic, or changes it. It asks every affected broker group first, and changes nothing if one would refuse.
   */
  updateTopic(options: changes.UpdateTopicOptions): Promise<topics.TopicInfo> {
    return changes.updateTopic(this.#cluster, options);
  }

  /**
   * Changes the number of queues, or the broker groups that have them, while sends go on. On a strict topic every key
   * keeps its order, also in later replays. Resolves once every broker group has the change, and the brokers complete
   * it even if this client goes away first.
   */
  resizeTopic(options: changes.ResizeTopicOptions): Promise<topics.TopicInfo> {
    return changes.resizeTopic(this.#cluster, options);
  }

  /** Deletes a topic, with its messages and every consumer group's progress on it. */
  deleteTopic(options: topics.DeleteTopicOptions): Promise<{ brokerNames: string[] }> {
    return topics.deleteTopic(this.#cluster, options);
  }

  /** Lists every topic, as the leaders have it at present. */
  topicList(options: Placement = {}): Promise<topics.ListedTopic[]> {
    return topics.topicList(this.#cluster, options);
  }

  /** Describes a topic's queues and brokers, as the name servers have them. */
  topicRoute(options: topics.TopicOptions): Promise<topics.TopicRoute> {
    return topics.topicRoute(this.#cluster, options);
  }

  /** Lists each queue of a topic, with its first and next offset. */
  topicStatus(options: topics.TopicOptions): Promise<topics.QueueStatus[]> {
    return topics.topicStatus(this.#cluster, options);
  }

  /** Lists each node of each registered broker group, with the role that the node itself reports. */
  clusterList(): Promise<nodes.NodeInfo[]> {
    return nodes.clusterList(this.#cluster);
  }

  /** Reports each node's log, disk and version. */
  brokerStatus(options: nodes.NodeOptions = {}): Promise<nodes.BrokerStatus[]> {
    return nodes.brokerStatus(this.#cluster, options);
  }

  /** Reports each node's effective settings. */
  getBrokerConfig(options: nodes.NodeOptions = {}): Promise<nodes.BrokerSettings[]> {
    return nodes.getBrokerConfig(this.#cluster, options);
  }

  /**
   * Makes broker groups refuse sends until `addWritePerm`. Sends that may go to any queue move to other broker groups.
   */
  wipeWritePerm(options: Placement): Promise<{ brokerNames: string[] }> {
    return nodes.setWritable(this.#cluster, false, options);
  }

  /** Undoes `wipeWritePerm`. */
  addWritePerm(options: Placement): Promise<{ brokerNames: string[] }> {
    return nodes.setWritable(this.#cluster, true, options);
  }

  /**
   * Adds a running name server: every broker registers with it, and every client uses it. The change survives restarts.
   */
  addNameServer(options: NameServerOptions): Promise<{ nameServers: string[] }> {
    return changeNameServer(this.#cluster, "add", options);
  }

  /** Makes brokers and clients stop using a name server. Removing the last one is refused. */
  removeNameServer(options: NameServerOptions): Promise<{ nameServers: string[] }> {
    return changeNameServer(this.#cluster, "remove", options);
  }

  /** Lists each broker group's Raft members, as its leader sees them. */
  raftStatus(options: Placement = {}): Promise<members.RaftStatus[]> {
    return members.raftStatus(this.#cluster, options);
  }

  /**
   * Adds a node to a broker group, or records a member's new address. The result's `conf` is the text of the node's
   * conf file. The node votes once it has caught up.
   */
  addNode(options: members.AddNodeOptions): Promise<members.RaftStatus & { conf: string }> {
    return members.addNode(this.#cluster, options);
  }

  /**
   * Removes a node from its broker group, unless the rest would have no majority. A leader transfers its leadership
   * first.
   */
  removeNode(options: members.MemberOptions): Promise<members.RaftStatus> {
    return members.removeNode(this.#cluster, options);
  }

  /** Transfers a broker group's leadership to a node, and resolves once that node is the leader. */
  transferLeader(options: members.MemberOptions): Promise<members.RaftStatus> {
    return members.transferLeader(this.#cluster, options);
  }

  /**
   * Reads a broker group's log in pages. They cover everything that was acknowledged before the first page was
   * requested. If the broker group has archives, the log is not enough for that, and this fails with
   * `UNSUPPORTED_VERSION`.
   */
  readLog(options: members.BrokerOptions = {}): Promise<{ brokerName: string; pages: AsyncIterable<LogPage> }> {
    return readLog(this.#cluster, options);
  }

  /** Gives access to a broker group's log and archives. `ordo admin backup` reads through it. */
  backupSource(options: members.BrokerOptions = {}): Promise<BackupSource> {
    return backupSource(this.#cluster, options, "backupSource");
  }

  /** Creates a consumer group, or changes its settings. */
  updateGroup(options: settings.UpdateGroupOptions): Promise<settings.GroupSettingsInfo[]> {
    return settings.updateGroup(this.#cluster, options);
  }

  /** Deletes a consumer group's settings, and with `removeOffsets` its progress too. */
  deleteGroup(options: settings.DeleteGroupOptions): Promise<{ brokerNames: string[] }> {
    return settings.deleteGroup(this.#cluster, options);
  }

  /**
   * Reports a consumer group's offset and lag in each queue that it consumes, and for each instance if it broadcasts.
   */
  consumerProgress(options: groups.ProgressOptions): Promise<groups.QueueProgress[]> {
    return groups.consumerProgress(this.#cluster, options);
  }

  /** Returns a row for each broker group in which retention keeps dead letters of the consumer group. */
  deadLetterBacklog(options: groups.GroupOptions): Promise<groups.DeadLetterBacklog[]> {
    return groups.deadLetterBacklog(this.#cluster, options);
  }

  /** Lists the connected consumers and producers whose consumer group or producer group has this name. */
  connections(options: groups.GroupOptions): Promise<groups.Connections> {
    return groups.connections(this.#cluster, options);
  }

  /**
   * Moves a consumer group's progress, whether or not its consumers are running. Once this resolves, they continue from
   * there, and acks of earlier deliveries are ignored.
   */
  resetOffset(options: reset.ResetOptions): Promise<groups.QueuePosition[]> {
    return reset.resetOffset(this.#cluster, options);
  }

  /** Moves one unacknowledged message to the consumer group's dead letters, which unblocks the messages behind it. */
  deadLetter(options: groups.DeadLetterOptions): Promise<groups.QueuePosition> {
    return groups.deadLetter(this.#cluster, options);
  }

  /**
   * Delivers a consumer group's dead letters to it again, and to no other consumer group. Each is redriven once,
   * however often this is called.
   */
  redrive(options: groups.RedriveOptions): Promise<groups.RedriveResult> {
    return groups.redrive(this.#cluster, options);
  }

  /**
   * Lets retention take a consumer group's dead letters, which it otherwise keeps until they are redriven or consumed.
   * They can still be read and redriven until they expire.
   */
  discardDeadLetters(options: groups.RedriveOptions): Promise<groups.DiscardResult> {
    return groups.discardDeadLetters(this.#cluster, options);
  }

  /**
   * Lists the transactions that no check will decide: they have used up their checks, or no producer of their producer
   * group is connected.
   */
  undecidedTransactions(
    options: transactions.UndecidedTransactionsOptions = {},
  ): Promise<transactions.UndecidedTransaction[]> {
    return transactions.undecidedTransactions(this.#cluster, options);
  }

  /**
   * Commits a transaction, and resolves once its message is durably in its queue. Rejects with `ALREADY_DECIDED` if it
   * was rolled back first.
   */
  commitTransaction(options: transactions.TransactionOptions): Promise<Receipt> {
    return transactions.decideTransaction(this.#cluster, true, options);
  }

  /**
   * Rolls a transaction back, and resolves once its message will never be delivered. Rejects with `ALREADY_DECIDED` if
   * it was committed first.
   */
  async rollbackTransaction(options: transactions.TransactionOptions): Promise<void> {
    await transactions.decideTransaction(this.#cluster, false, options);
  }

  /**
   * Finds a message by its id, even if it is delayed, cancelled or part of a transaction. Resolves with null if there
   * is none.
   */
  findMessage(options: messages.FindMessageOptions): Promise<messages.FoundMessage | null> {
    return messages.findMessage(this.#cluster, options);
  }

  /** Finds the messages that have `key` among their `keys` or as their `orderKey`, oldest first, a page at a time. */
  findMessages(options: messages.FindMessagesOptions): Promise<messages.MessagePage> {
    return messages.findMessages(this.#cluster, options);
  }

  /** Reads a page of one queue, from an offset or a time. No consumer group's progress changes. */
  readMessages(options: messages.ReadMessagesOptions): Promise<messages.MessagePage> {
    return messages.readMessages(this.#cluster, options);
  }

  /** Reports the state of one stored message in each consumer group, for up to 1,000 consumer groups. */
  trackMessage(options: tracks.TrackMessageOptions): Promise<tracks.MessageTrack[]> {
    return tracks.trackMessage(this.#cluster, options);
  }
}
