/** Lets a scenario make a remoting call as an account. The virtual network itself has no access control. */
import { Authorizer, parseAccounts } from "@ordomq/auth";
import { Connection, decodeFrame, encodeBody, encodeFrame } from "@ordomq/rocketmq";
import { accountsText, keysOf } from "./secrets.js";

/** `accounts` maps each access key to the account's other keys. */
export function callsAsAccounts(cluster, accounts) {
  const { value } = parseAccounts("plain_acl.yml", accountsText(accounts));
  const rules = { accounts: value, clusterSecrets: [], nodeRequirement: "nothing" };
  const authorizer = new Authorizer(rules, { warn() {}, error() {} }, true);
  const channel = { peer: "10.0.0.2:1", congested: false, write() {}, close() {} };
  return async (accessKey, node, code, fields = {}, json?) => {
    const principal = authorizer.principal(channel, { accessKey, secret: keysOf(accessKey).secretKey });
    const request = decodeFrame(Buffer.concat(encodeFrame({ code, fields, body: json && encodeBody(json) }, 0, 1)));
    const connection = new Connection(node.process.environment.clock, channel, async () => null);
    const reply = await cluster.run(node.remoting.serve(request, connection, () => principal));
    connection.close();
    return { code: 0, ...reply };
  };
}
