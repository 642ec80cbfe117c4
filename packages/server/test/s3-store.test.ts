/** Tests the S3 client against a server on loopback that misbehaves. test/processes/bucket.test.ts has a real one. */
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { expect } from "chai";
import { cleanups, failureOf, until } from "../../../test/support/basics.js";
import { filesIn, read } from "../../../test/support/repository.js";
import { ACCOUNTS, REGION, useAccount } from "../../../test/support/s3-server.js";
import { BUCKET_DESCRIPTORS, openBucket } from "../src/s3-store.js";

const URL = "s3://history/prod/a.data";
const MIB = 2 ** 20;
const LONG = { callMs: 600_000, putIdleMs: 600_000 };
const SHORT = { callMs: 300, putIdleMs: 300 };

async function* chunks(count, bytes = MIB) {
  for (let i = 0; i < count; i++) yield Buffer.alloc(bytes, i);
}
async function listed(store) {
  const all = [];
  for await (const object of store.list("s3://history/prod/")) all.push(object);
  return all;
}
const everyCall = (store) => [
  store.get(URL, 0, 10),
  store.put(URL, 10, chunks(1, 10)),
  listed(store),
  store.delete(URL),
];
const refuse = (response, status, code, more = "") =>
  response.writeHead(status).end(`<Error><Code>${code}</Code>${more}</Error>`);

describe("the S3 client", () => {
  const defer = cleanups();
  async function serve(handle, timeouts = LONG, account = ACCOUNTS.broker) {
    useAccount(defer, account);
    const sockets = new Set();
    const requests = [];
    const server = createServer((request, response) => requests.push(request) && handle(request, response));
    server.on("connection", (socket) => sockets.add(socket.on("close", () => sockets.delete(socket))));
    await once(server.listen(0, "127.0.0.1"), "listening");
    defer(() => server.close().closeAllConnections());
    const endpoint = `http://127.0.0.1:${server.address().port}`;
    const store = openBucket({ url: "s3://history/prod", endpoint, region: REGION }, timeouts);
    defer(() => store.close());
    return { store, server, sockets, requests };
  }

  it("is loaded only on demand, and so is its library", () => {
    const files = filesIn("packages", /\/src\/.*\.ts$/).filter((file) => !file.includes("node_modules"));
    const loaders = files.filter((file) =>
      /^(import|export) (?!type )[^;]*"(@aws-sdk\/.*|.*\/s3-store\.js)";/m.test(read(file)),
    );
    expect(loaders.map((file) => file.split("/").at(-1))).to.deep.equal(["s3-store.ts"]);
  });

  it("ends every call to a store that never answers, and closes its connections", async () => {
    const { store, sockets } = await serve((request) => request.resume(), SHORT);
    for (const error of await Promise.all(everyCall(store).map(failureOf)))
      expect(error.message).to.match(/^cannot \w+ s3:\/\/history\/prod\/.*: it timed out after 300 ms$/);
    await until("no connection is left", () => sockets.size === 0);
  });

  it("ends a read whose body stalls or only trickles", async () => {
    const { store, sockets } = await serve((request, response) => {
      response.writeHead(206, { "content-length": MIB }).write("x");
      const timer = setInterval(() => request.url.includes("trickle") && response.write("x"), 10);
      response.on("close", () => clearInterval(timer));
    }, SHORT);
    for (const url of [URL, `${URL}.trickle`])
      expect((await failureOf(store.get(url, 0, MIB))).message).to.contain("timed out");
    await until("no connection is left", () => sockets.size === 0);
  });

  it("fails a read that is cut off, or that has more than its range", async () => {
    const { store } = await serve((request, response) => {
      if (request.headers.range === "bytes=5-14") response.end(Buffer.alloc(MIB));
      else response.writeHead(206, { "content-length": 10 }).write("x", () => response.destroy());
    });
    expect((await failureOf(store.get(URL, 5, 10))).message).to.contain("more than the range");
    expect((await failureOf(store.get(URL, 0, 10))).message).to.contain("the connection has failed (ECONNRESET)");
  });

  it("retries a read when the store asks it to slow down", async () => {
    const { store, requests } = await serve((_request, response) =>
      requests.length === 1 ? refuse(response, 503, "SlowDown") : response.writeHead(206).end("abc"),
    );
    expect(String(await store.get(URL, 0, 3))).to.equal("abc");
    expect(requests.map(({ url }) => url.split("?")[0])).to.deep.equal(Array(2).fill("/history/prod/a.data"));
  });

  it("lets a put outlast its timeout while it makes progress", async () => {
    let received = 0;
    const { store } = await serve(
      (request, response) => request.on("data", ({ length }) => (received += length)).on("end", () => response.end()),
      { ...LONG, putIdleMs: 1500 },
    );
    async function* slowly() {
      for await (const chunk of chunks(20, 1000)) yield await sleep(100, chunk);
    }
    await store.put(URL, 20_000, slowly());
    expect(received).to.equal(20_000);
  });

  it("takes no more of a put's content than the store does, and gives up when that stalls", async () => {
    const { store } = await serve(() => {}, SHORT);
    let [taken, isReleased] = [0, false];
    async function* counted() {
      try {
        for await (const chunk of chunks(300)) yield (taken++, chunk);
      } finally {
        isReleased = true;
      }
    }
    // On a busy machine, the time may be up before the request has begun.
    await until("a put has begun", async () => {
      expect((await failureOf(store.put(URL, 300 * MIB, counted()))).message).to.contain("timed out");
      return taken > 0;
    });
    expect(taken).to.be.below(100);
    await until("the content is released", () => isReleased);
  });

  it("never completes the request of a put whose content throws, or has another size", async () => {
    const { store, requests, sockets } = await serve((request, response) =>
      request.resume().on("end", () => response.end()),
    );
    async function* failing() {
      yield* chunks(1);
      await until("the request has begun", () => requests.length > 0);
      throw new Error("a wrong checksum");
    }
    expect((await failureOf(store.put(URL, MIB, failing()))).message).to.contain("a wrong checksum");
    for (const bytes of [MIB, 3 * MIB])
      expect((await failureOf(store.put(URL, bytes, chunks(2)))).message).to.contain(`does not have ${bytes} bytes`);
    await until("no connection is left", () => sockets.size === 0);
    expect(requests.filter(({ complete }) => complete)).to.deep.equal([]);
  });

  it("follows a listing from page to page, but not round and round", async () => {
    let last = "";
    const { store } = await serve(({ url }, response) => {
      const [key, next] = url.includes("continuation-token=two") ? ["b", last] : ["a", "two"];
      const more = `<IsTruncated>${next !== ""}</IsTruncated><NextContinuationToken>${next}</NextContinuationToken>`;
      response.end(
        `<ListBucketResult>${more}<Contents><Key>prod/${key}</Key><Size>7</Size></Contents></ListBucketResult>`,
      );
    });
    expect(await listed(store)).to.deep.equal(["a", "b"].map((key) => ({ url: `s3://history/prod/${key}`, bytes: 7 })));
    last = "two";
    expect((await failureOf(listed(store))).message).to.contain("where its listing goes on");
  });

  it("shares a bounded number of connections among its calls, and ends them all when it is closed", async () => {
    const { store, sockets, requests } = await serve(() => {});
    const calls = Array.from({ length: 25 }, () => everyCall(store).map(failureOf)).flat();
    await until("the calls are under way", () => requests.length >= 16);
    await sleep(100);
    expect(sockets.size).to.be.at.most(BUCKET_DESCRIPTORS);
    store.close();
    for (const error of await Promise.all([...calls, ...everyCall(store).map(failureOf)]))
      expect(error.message).to.contain("the node is stopping");
    await until("no connection is left", () => sockets.size === 0);
  });

  it("names the cause of a failure, and repeats nothing that the store says of the account", async () => {
    const { store, server } = await serve(({ url }, response) => {
      const [, status, code] = /(\d+)-(\w+)/.exec(url);
      if (code === "html") response.writeHead(Number(status)).end("<html><body><hr>private</body></html>");
      else
        refuse(
          response,
          Number(status),
          code,
          "<Message>private</Message><CanonicalRequest>private</CanonicalRequest>",
        );
    });
    const causes = {
      "403-AccessDenied": "access is denied",
      "301-PermanentRedirect": "correct archiveRegion",
      "400-Unheard": "HTTP status 400 (Unheard)",
      "404-html": "HTTP status 404",
    };
    for (const [key, words] of Object.entries(causes)) {
      const error = await failureOf(store.get(`s3://history/${key}`, 0, 1));
      expect(error.message).to.contain(words);
      expect(inspect(error)).not.to.contain("private");
    }
    server.close().closeAllConnections();
    expect((await failureOf(store.delete(URL))).message).to.contain("the connection has failed (ECONNREFUSED)");
  });

  it("says so when it has no credentials, and sends nothing", async () => {
    const { store, requests } = await serve(() => {}, LONG, null);
    for (const error of await Promise.all(everyCall(store).map(failureOf)))
      expect(error.message).to.contain("no credentials were found");
    expect(requests).to.deep.equal([]);
  });
});
