/**
 * This module serves the name server's HTTP API. The API is modelled on NSQ's nsqlookupd, whose "producer" is a broker
 * here and whose "channel" is a consumer group.
 */
import { authorizedRoutes, type Authorizer, type HttpApp, type HttpContext } from "@ordomq/auth";
import { type Monitored, serveMonitoring } from "@ordomq/metrics";
import { checkName, OrdoError } from "@ordomq/protocol";
import { type Clock, sleep } from "@ordomq/runtime";
import { formatAddress, parseAddress } from "@ordomq/transport";
import { HTTPException } from "hono/http-exception";
import type { Logger } from "pino";
import type { ListedNode, RouteTable } from "./route-table.js";

const MAX_CONCURRENT_DELETIONS = 16;
/** After a deletion, the request polls the route table until the brokers have registered their new state. */
const DELETION_POLL = { attempts: 100, intervalMs: 20 } as const;

/** The admin operations that the name server runs on the brokers. Each rejects with an `OrdoError`. */
export interface BrokerAdmin {
  deleteTopic(topic: string): Promise<unknown>;
  deleteProgress(topic: string, group: string): Promise<unknown>;
}

export interface HttpOptions {
  readonly authorizer: Authorizer;
  readonly table: RouteTable;
  readonly clock: Clock;
  readonly log: Logger;
  readonly info: Readonly<Record<string, string | number | undefined>>;
  readonly tombstoneLifetimeMs: number;
  readonly brokers: BrokerAdmin;
  readonly monitor: Monitored;
}

export function httpInterface(options: HttpOptions): HttpApp {
  const { authorizer, table, clock, log, info, tombstoneLifetimeMs, brokers, monitor } = options;
  const routes = authorizedRoutes(authorizer);
  const { app } = routes;
  let deletions = 0;
  const remove = async (c: HttpContext, deletion: () => Promise<unknown>, gone: () => boolean): Promise<Response> => {
    if (deletions >= MAX_CONCURRENT_DELETIONS) throw new HTTPException(429, { message: "TOO_MANY_REQUESTS" });
    deletions++;
    try {
      await deletion();
      for (let attempts = 0; attempts < DELETION_POLL.attempts && !gone(); attempts++)
        await sleep(clock, DELETION_POLL.intervalMs);
    } finally {
      deletions--;
    }
    log.info(c.req.query(), `deleted through ${c.req.path}`);
    return c.body(null);
  };

  serveMonitoring(routes, monitor);
  routes.view(["/info"], (c) => c.json(info));
  routes.view(["/topics"], (c) => c.json({ topics: table.topics() }));
  routes.view(["/channels"], (c) => c.json({ channels: table.consumerGroupsOf(argument(c, "topic")) }));
  routes.view(["/lookup"], (c) => {
    const topic = argument(c, "topic");
    if (table.route(topic, clock.now()).topic === undefined)
      throw new HTTPException(404, { message: "TOPIC_NOT_FOUND" });
    const nodes = table
      .nodes(clock.now())
      .filter(({ topics }) => topics.some(({ name, tombstoned }) => name === topic && !tombstoned));
    return c.json({ channels: table.consumerGroupsOf(topic), producers: nodes.map(producerOf) });
  });
  routes.view(["/nodes"], (c) =>
    c.json({
      producers: table.nodes(clock.now()).map((node) => ({
        ...producerOf(node),
        topics: node.topics.map(({ name }) => name),
        tombstones: node.topics.map(({ tombstoned }) => tombstoned),
      })),
    }),
  );
  routes.change(["/delete_topic", "/topic/delete"], (c) => {
    const topic = checkedName(c, "topic");
    return remove(
      c,
      () => brokers.deleteTopic(topic).catch(ignoreTopicNotFound),
      () => !table.topics().includes(topic),
    );
  });
  routes.change(["/delete_channel", "/channel/delete"], (c) => {
    const [topic, channel] = [checkedName(c, "topic"), checkedName(c, "channel")];
    return remove(
      c,
      () => brokers.deleteProgress(topic, channel),
      () => !table.consumerGroupsOf(topic).includes(channel),
    );
  });
  routes.change(["/tombstone_topic_producer", "/topic/tombstone"], (c) => {
    const [topic, nodeAddress] = [argument(c, "topic"), argument(c, "node")];
    for (const node of table.nodes(clock.now())) {
      const { host } = parseAddress(node.address);
      if (
        ![`${host}:${node.httpPort}`, formatAddress({ host, port: node.httpPort }), node.address].includes(nodeAddress)
      )
        continue;
      table.tombstone(node, topic, clock.now() + tombstoneLifetimeMs);
      log.info({ topic, brokerName: node.brokerName, nodeId: node.nodeId }, "tombstoned a broker");
    }
    return c.body(null);
  });
  app.onError((error, c) => {
    if (error instanceof HTTPException) return c.json({ message: error.message }, error.status);
    if (!(error instanceof OrdoError)) {
      log.error({ err: error }, "a request failed");
      return c.json({ message: "INTERNAL_ERROR" }, 500);
    }
    if (error.code === "GROUP_NOT_FOUND") return c.json({ message: "CHANNEL_NOT_FOUND" }, 404);
    return c.json({ message: error.code, detail: error.message }, error.code === "GROUP_CONFLICT" ? 409 : 503);
  });
  return app;
}

function ignoreTopicNotFound(error: unknown): void {
  if (!(error instanceof OrdoError) || error.code !== "TOPIC_NOT_FOUND") throw error;
}

function argument(c: HttpContext, key: "topic" | "channel" | "node"): string {
  const value = c.req.query(key);
  if (value) return value;
  throw new HTTPException(400, { message: `MISSING_ARG_${key.toUpperCase()}` });
}

function checkedName(c: HttpContext, key: "topic" | "channel"): string {
  const value = argument(c, key);
  try {
    checkName(key === "topic" ? key : "group", value);
    return value;
  } catch {
    throw new HTTPException(400, { message: `INVALID_ARG_${key.toUpperCase()}` });
  }
}

function producerOf({
  address,
  hostname,
  httpPort,
  version,
  brokerName,
  nodeId,
}: ListedNode): Record<string, string | number> {
  const { host, port } = parseAddress(address);
  return {
    remote_address: address,
    hostname,
    broadcast_address: host,
    tcp_port: port,
    http_port: httpPort,
    version,
    broker_name: brokerName,
    node_id: nodeId,
  };
}
