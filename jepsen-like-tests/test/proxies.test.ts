/** Tests the TCP proxies through which `ordo chaos` partitions and delays links. */
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { CLIENTS } from "@ordomq/local-cluster";
import { expect } from "chai";
import { cleanups, until } from "../../test/support/basics.js";
import { startCluster } from "../../test/support/processes.js";
import { Proxies } from "../src/chaos/proxies.js";

describe("proxies", () => {
  const defer = cleanups();

  function start() {
    const proxies = new Proxies();
    defer(() => proxies.close());
    return proxies;
  }

  /** A connection from a to b, and what each end has heard. */
  async function linked() {
    const proxies = start();
    const server = createServer().listen(0, "127.0.0.1");
    defer(() => server.close());
    await once(server, "listening");
    const a = connect(await proxies.add("a", "b", server.address().port), "127.0.0.1");
    const [b] = await once(server, "connection");
    const heard = { a: "", b: "" };
    for (const [name, socket] of Object.entries({ a, b })) {
      socket.on("data", (text) => (heard[name] += text)).on("close", () => (heard[name] += "."));
      socket.on("error", () => {});
    }
    return { proxies, a, b, heard };
  }

  it("buffer one direction of a blocked link, and then pass on its bytes and its close in order", async () => {
    const { proxies, a, b, heard } = await linked();
    const heal = proxies.block("a", "b");
    a.write("x".repeat(10_000_000));
    for (const word of ["one", "two"]) {
      b.write(word);
      await until("the other direction works", () => heard.a.endsWith(word));
    }
    expect(heard.b).to.equal("");
    a.end("!");
    heal();
    await until("it closes", () => heard.b.endsWith("!."));
    expect(heard.b).to.have.length(10_000_002);
  });

  it("lose what they have buffered when a link is severed", async () => {
    const { proxies, a, b, heard } = await linked();
    const heal = proxies.block("b", "a");
    b.write("ack");
    a.write("next");
    await until("the other direction works", () => heard.b === "next");
    proxies.sever("b", "a");
    heal();
    await until("both ends close", () => heard.a.endsWith(".") && heard.b.endsWith("."));
    expect(heard.a).to.equal(".");
  });

  it("change one byte of a long chunk on a link that corrupts, and nothing once it is healed", async () => {
    const { proxies, a, b, heard } = await linked();
    const heal = proxies.corrupt("b", "a");
    b.write("x".repeat(3000));
    a.write("x".repeat(3000));
    await until("both arrive", () => heard.a.length === 3000 && heard.b.length === 3000);
    heal();
    b.write("x".repeat(3000));
    await until("the next arrives", () => heard.a.length === 6000);
    expect([heard.a, heard.b].map((text) => text.replaceAll("x", ""))).to.deep.equal(["y", ""]);
  });

  it("reset open and new connections while a link refuses them", async () => {
    const { proxies, a, heard } = await linked();
    const port = a.remotePort;
    proxies.refuse("a", "b");
    await until("the open one closes", () => heard.a === ".");
    const [error] = await once(connect(port, "127.0.0.1").resume(), "error");
    expect(error.code).to.equal("ECONNRESET");
  });

  it("stand in for a port mapping: clients are given the advertised address", async () => {
    const proxies = start();
    const mapped = [];
    const route = async (from, to, port) => {
      if (from !== CLIENTS || to.startsWith("namesrv")) return port;
      mapped.push(await proxies.add(from, to, port));
      return mapped.at(-1);
    };
    const { client } = await startCluster(defer, { route });
    expect(await client.producer().send({ topic: "orders", body: "" })).to.include({ offset: 0 });
    const addresses = (await client.admin.clusterList()).map(({ address }) => address);
    expect(addresses).to.deep.equal(mapped.map((port) => `127.0.0.1:${port}`));
  });
});
