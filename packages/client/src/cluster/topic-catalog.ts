import {
  type AwaitTopicRequest,
  BrokerDefinition,
  checkName,
  isDeadLetterTopic,
  type Order,
  OrdoError,
  planTopic,
  type Topic,
  toOrdoError,
} from "@ordomq/protocol";
import { writeError } from "../trouble.js";
import type { BrokerGroup } from "./broker-group.js";
import type { Directory } from "./directory.js";
import type { NameServers } from "./name-servers.js";

export interface Survey {
  /** A copy from any group that hosts the topic, open or not. */
  readonly topic: Topic | undefined;
  readonly groups: readonly { readonly group: BrokerGroup; readonly onDemandQueues: number }[];
}

/** Looks topics up and creates them. */
export class TopicCatalog {
  readonly #directory: Directory;
  readonly #nameServers: NameServers;
  readonly #known = new Map<string, Topic>();

  constructor(directory: Directory, nameServers: NameServers) {
    this.#directory = directory;
    this.#nameServers = nameServers;
  }

  /**
   * Finds an open topic. If there is none and the brokers create topics on demand, this creates it with the order that
   * `orderOnDemand` gives, or returns null when that gives none.
   */
  async find(
    name: string,
    deadlineAtMs: number,
    orderOnDemand: () => Order | null = () => null,
  ): Promise<Topic | null> {
    const known = this.#known.get(name);
    if (known !== undefined) return known;
    if (isDeadLetterTopic(name)) {
      const groups = await this.#directory.registeredGroups(deadlineAtMs);
      return planTopic(
        name,
        "normal",
        groups.map((group) => ({ brokerName: group.name, queues: 1 })),
      );
    }
    const route = await this.#nameServers.route(name);
    this.#directory.learn(route?.groups ?? []);
    if (route?.topic !== undefined) return this.#remember(route.topic);

    // A name server that lacks a topic proves nothing: it may have just started, or not have heard yet.
    const { topic, groups } = await this.survey(name, deadlineAtMs);
    if (topic?.open === true) return this.#remember(topic);
    if (topic !== undefined) return this.create(topic, deadlineAtMs, false);
    const willing = groups.filter(({ onDemandQueues }) => onDemandQueues > 0);
    if (willing.length === 0) {
      const remedy = "create it with admin.createTopic or `ordo admin updateTopic`";
      throw new OrdoError(
        "TOPIC_NOT_FOUND",
        `topic ${name} does not exist, and autoCreateTopicEnable is off; ${remedy}`,
      );
    }
    const order = orderOnDemand();
    if (order === null) return null;
    const shards = willing
      .filter(({ group }) => group.clusterName === willing[0]?.group.clusterName)
      .map(({ group, onDemandQueues }) => ({ brokerName: group.name, queues: onDemandQueues }));
    try {
      return await this.create(planTopic(name, order, shards), deadlineAtMs, true);
    } catch (error) {
      // Another client was first, with other settings. Theirs stand.
      const theirs =
        toOrdoError(error).code === "TOPIC_CONFLICT" ? (await this.survey(name, deadlineAtMs)).topic : undefined;
      if (theirs === undefined) throw error;
      return this.create(theirs, deadlineAtMs, false);
    }
  }

  /** Like `find`, but it creates nothing, and throws if there is no such topic. */
  async require(name: string, deadlineAtMs: number): Promise<Topic> {
    checkName("topic", name);
    const topic = await this.find(name, deadlineAtMs);
    if (topic === null) throw new OrdoError("TOPIC_NOT_FOUND", `topic ${name} does not exist`);
    return topic;
  }

  /** Asks every group's leader, so the answer is up to date. */
  async survey(name: string, deadlineAtMs: number): Promise<Survey> {
    const groups = await Promise.all(
      (await this.#directory.registeredGroups(deadlineAtMs)).map(async (group) => ({
        group,
        ...(await group.call(
          BrokerDefinition.methods.getTopic,
          { greeting: group.greeting, topic: name },
          deadlineAtMs,
        )),
      })),
    );
    const copies = groups.flatMap(({ topic }) => topic ?? []);
    return { topic: copies.find(({ open }) => open) ?? copies[0], groups };
  }

  /**
   * Has every group accept the layout, and only then opens it. The groups go in order of name, so of two rival layouts
   * one fails at the first group that they share. Doing this again completes an attempt that was cut short.
   */
  async create(topic: Topic, deadlineAtMs: number, onDemand: boolean): Promise<Topic> {
    let written = false;
    for (const open of topic.shards.length > 1 && !topic.open ? [false, true] : [true]) {
      for (const { brokerName } of topic.shards) {
        const group = this.#directory.group(brokerName);
        const request = { greeting: group.greeting, topic: { ...topic, open }, onDemand };
        try {
          await group.call(BrokerDefinition.methods.createTopic, request, deadlineAtMs);
        } catch (cause) {
          throw writeError(cause, written ? "unknown" : undefined);
        }
        written = true;
      }
    }
    return this.#remember({ ...topic, open: true });
  }

  /** Makes sure that the group gets all of a topic that does not exist yet, whichever of its consumers finds it first. */
  async awaitTopic(subscription: Omit<AwaitTopicRequest, "greeting">, deadlineAtMs: number): Promise<void> {
    const brokerGroups = await this.#directory.registeredGroups(deadlineAtMs);
    const { awaitTopic } = BrokerDefinition.methods;
    await Promise.all(
      brokerGroups.map((each) => each.call(awaitTopic, { greeting: each.greeting, ...subscription }, deadlineAtMs)),
    );
  }

  /** A broker has contradicted what is known of the topic. */
  forget(name: string): void {
    this.#known.delete(name);
  }

  #remember(topic: Topic): Topic {
    this.#known.set(topic.name, topic);
    return topic;
  }
}
