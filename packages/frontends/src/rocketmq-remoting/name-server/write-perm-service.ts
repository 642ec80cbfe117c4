/** Serves mqadmin's wipeWritePerm and addWritePerm. The broker group logs the change, so it outlasts any restart. */
import { ADMIN } from "@ordomq/auth";
import { invalid, OrdoError, quoted } from "@ordomq/protocol";
import { type Reply, REQUEST, textField } from "@ordomq/rocketmq";
import type { Handler, Service } from "../handler.js";
import type { NameServerContext } from "./context.js";

/** Each change opens connections of its own. */
const MAX_CONCURRENT_CHANGES = 16;

export function writePermService({ table, setWritable }: NameServerContext): Service {
  let changes = 0;
  const setting = (writable: boolean, countField: string): Handler => ({
    permissions: () => [ADMIN],
    serve: async ({ request }): Promise<Reply> => {
      const brokerName = textField(request, "brokerName");
      if (table.brokerGroup(brokerName) === undefined)
        throw invalid(`no broker group is registered under the name ${quoted(brokerName)}`);
      if (changes >= MAX_CONCURRENT_CHANGES)
        throw new OrdoError("BUFFER_FULL", `${MAX_CONCURRENT_CHANGES} such changes are under way`);
      changes++;
      await setWritable(brokerName, writable).finally(() => changes--);
      return { fields: { [countField]: table.topicsOf(brokerName).length } };
    },
  });
  return {
    handlers: {
      [REQUEST.wipeWritePermOfBroker]: setting(false, "wipeTopicCount"),
      [REQUEST.addWritePermOfBroker]: setting(true, "addTopicCount"),
    },
  };
}
