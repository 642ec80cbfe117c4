/** Lets a scenario speak RocketMQ's remoting protocol to the nodes of a virtual cluster. */
import assert from "node:assert/strict";
import { encodeBody, RESPONSE } from "@ordomq/rocketmq";
import { dialVirtualRemoting } from "../../jepsen-like-tests/src/virtual/remoting.js";

const TIMEOUT_MS = 60_000;

/** A body is a `Buffer`, or a value that is sent as JSON. */
const requestOf = (code, fields, body) => ({
  code,
  fields,
  body: body === undefined || Buffer.isBuffer(body) ? body : encodeBody(body),
});

/**
 * Opens a connection to a node, or to an address such as "ns0:9876". It comes from a new process, which the network's
 * faults know by `name`.
 */
export function connectRemoting(cluster, target, name = "classic") {
  return new RemotingPeer(cluster, typeof target === "string" ? target : target.config.advertisedAddress, name);
}

class RemotingPeer {
  /** The requests that the server has sent, in the order of their arrival. */
  requests = [];
  /** Gives the reply to a request of the server, or null for none. */
  onRequest = (_request) => null;

  constructor(cluster, address, name) {
    this.cluster = cluster;
    this.process = cluster.spawn(name);
    this.connection = dialVirtualRemoting(this.process.environment, address, async (request) => {
      this.requests.push(request);
      return this.onRequest(request);
    });
  }

  get closed() {
    return this.connection.closed;
  }

  /** Sends a request and lets no time pass. The promise of its reply settles while the cluster runs. */
  start(code, fields = {}, body?, timeoutMs = TIMEOUT_MS) {
    return this.connection.call(requestOf(code, fields, body), timeoutMs);
  }

  /** Runs the cluster until the reply has come, whatever its code. */
  call(code, fields = {}, body?, timeoutMs = TIMEOUT_MS) {
    return this.cluster.run(this.start(code, fields, body, timeoutMs));
  }

  /** Requires success. Returns the reply's fields as an object, its body, and a function that parses that as JSON. */
  async ok(code, fields = {}, body?) {
    const reply = await this.call(code, fields, body);
    assert.equal(reply.code, RESPONSE.success, `request ${code} got code ${reply.code}: ${reply.remark}`);
    return {
      fields: Object.fromEntries(reply.fields),
      body: reply.body,
      json: () => JSON.parse(reply.body.toString()),
    };
  }

  /** Sends a one-way request. */
  notify(code, fields = {}, body?) {
    this.connection.notify(requestOf(code, fields, body));
  }

  /** Runs the cluster until the server has sent a request with this code, and takes it out of `requests`. */
  async nextRequest(code, limitMs?) {
    const find = () => this.requests.find((request) => request.code === code);
    const request = await this.cluster.until(`the server sends request ${code}`, find, limitMs);
    this.requests.splice(this.requests.indexOf(request), 1);
    return request;
  }

  close() {
    this.connection.close();
  }
}
