/** Options that several commands have. */
import { parseAddressList } from "@ordomq/protocol";
import { DEFAULT_NAME_SERVER, flagParser } from "@ordomq/toolkit";
import { type Command, Option } from "commander";

export function nameServersOption(): Option {
  return new Option("-n, --namesrvAddr <addresses>", "name servers, as host:port separated by ;").argParser(
    flagParser(parseAddressList),
  );
}

export function clientCommand(parent: Command, name: string, description: string): Command {
  const nameServers = nameServersOption().env("NAMESRV_ADDR").default([DEFAULT_NAME_SERVER], DEFAULT_NAME_SERVER);
  return parent.command(name).description(description).addOption(nameServers);
}
