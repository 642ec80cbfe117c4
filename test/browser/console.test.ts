/** Drives the console of a real broker group in Chromium. */
import { expect } from "chai";
import { cleanups, scratchDirectory, until } from "../support/basics.js";
import { openBrowser, openPage, startConsole } from "../support/browser.js";
import { startCluster } from "../support/processes.js";
import { accessSettings, accountsText, keysOf, replaceFiles } from "../support/secrets.js";

const MARKUP = `<img src=x onerror="alert('x')"><b>bold</b>`;

describe("the console, in Chromium (long)", () => {
  const atEnd = cleanups(after);
  const defer = cleanups();
  let browser, cluster, client, admin, url, n;

  before(async function () {
    browser = await openBrowser(this, atEnd);
    ({ cluster, client, n } = await startCluster(atEnd));
    admin = client.admin;
    ({ url } = await startConsole(atEnd, n));
  });

  const open = (place) => openPage(browser, defer, `${url}#/${place}`);
  const topicNamed = async (name) => (await admin.topicList()).find(({ topic }) => topic === name);
  const consume = async (options, handler) => {
    const consumer = await client.pushConsumer({ from: "first", onError() {}, ...options }, handler);
    defer(() => consumer.close());
  };

  it("has empty, loading and error states", async () => {
    const own = await startConsole(defer, n);
    const page = await openPage(browser, defer, `${own.url}#/topics`);
    await page.sees("There are no topics yet.");
    await page.picture("empty");
    await page.follow("Consumer groups");
    await page.sees("No consumer group has consumed a topic yet.");
    await page.follow("Dead letters");
    await page.sees("No consumer group has dead letters.");
    await page.goto(`${own.url}#/topic?topic=${encodeURIComponent(MARKUP)}`);
    await page.getByRole("alert").filter({ hasText: "does not exist" }).waitFor();
    expect(await page.getByRole("heading").textContent()).to.equal(`Topic ${MARKUP}`);

    own.run.child.kill("SIGSTOP");
    await page.follow("Cluster");
    await page.sees("Loading…");
    own.run.child.kill("SIGCONT");
    await page.sees("Led by");
    own.run.child.kill("SIGTERM");
    expect((await own.run.done).code).to.equal(0);
    await page.sees("The console's server does not answer. What follows may be out of date.");
    await page.picture("error");
  });

  it("creates a topic by keyboard alone, and then edits it, sends to it and deletes it", async () => {
    const page = await open("cluster");
    const tabTo = async (text, key = "Tab") => {
      for (let presses = 0; (await page.evaluate("document.activeElement.textContent")) !== text; presses++) {
        expect(presses, `presses to reach ${text}`).to.be.below(20);
        await page.keyboard.press(key);
      }
      await page.keyboard.press("Enter");
    };
    await page.sees("Led by");
    await tabTo("Topics", "Shift+Tab");
    await page.sees("There are no topics yet.");
    await tabTo("Create topic");
    await page.getByRole("dialog").waitFor();
    await page.keyboard.type("no spaces\n");
    await page
      .getByRole("alert")
      .filter({ hasText: /^A topic must be/ })
      .waitFor();
    await page.picture("dialog");
    await page.keyboard.press("Control+a");
    await page.keyboard.type("parcels");
    for (const key of ["Tab", "2", "Tab", "ArrowDown"]) await page.keyboard.press(key);
    await tabTo("Create");
    await page.row("parcels", "strict").waitFor();
    expect(await page.evaluate("document.activeElement.textContent")).to.equal("Create topic");
    await tabTo("parcels");

    await page.button("Edit").click();
    await page.field("Queues in each").fill("3");
    await page.confirm("Save");
    await page.row("shop / 2").waitFor();
    await page.button("Send a message").click();
    await page.field("Body").fill("hello");
    await page.field("Order key").fill("k");
    await page.confirm("Send");
    await page.sees("at offset 0");
    await page.button("Edit").click();
    await page.field("Access").selectOption("Read only");
    await page.confirm("Save");
    await page.getByText("read only", { exact: true }).waitFor();
    expect((await topicNamed("parcels")).perm).to.equal(4);
    expect((await topicNamed("parcels")).shards).to.deep.equal([{ brokerName: "shop", queues: 3, readQueues: 3 }]);

    await page.button("Delete").click();
    await page.sees("This permanently deletes its 1 message");
    await page.field("Type the topic's name").fill("parcel");
    await page.confirm("Delete topic");
    await page.sees("That is not the topic's name.");
    expect(await topicNamed("parcels")).not.to.equal(undefined);
    await page.field("Type the topic's name").fill("parcels");
    await page.confirm("Delete topic");
    await page.sees("There are no topics yet.");
  });

  it("sets a topic's retention, and shows the size of a topic and of a backlog", async () => {
    const page = await open("topics");
    await page.button("Create topic").click();
    await page.field("Name").fill("journal");
    await page.field("Retention time").fill("72");
    await page.confirm("Create");
    await page.sees("must be like 90m, 12h or 30d");
    await page.field("Retention time").fill("forever");
    await page.field("Size limit").fill("500MB");
    await page.picture("retention-dialog");
    await page.confirm("Create");
    await page.row("journal", "forever, up to 476.8 MiB").waitFor();
    defer(() => admin.deleteTopic({ topic: "journal" }));

    await client.producer().send({ topic: "journal", body: Buffer.alloc(300 * 1024) });
    await (await client.pullConsumer({ group: "forgotten", topic: "journal", from: "first" })).close();
    await page.row("journal", "300 KiB").waitFor();
    await page.picture("retention-topics");
    await page.follow("journal");
    const edit = async (change, shown, expected) => {
      await page.button("Edit").click();
      await change();
      await page.confirm("Save");
      await page.getByText(shown, { exact: true }).waitFor();
      await page.getByRole("dialog").waitFor({ state: "hidden" });
      expect(await topicNamed("journal")).to.include(expected);
    };
    await edit(() => page.field("Retention time").fill("36h"), "1d12h, up to 476.8 MiB", {
      retentionMs: 36 * 3_600_000,
      retentionBytes: 500_000_000,
    });
    await page.picture("retention-topic");
    const reset = async () => {
      for (const label of ["Retention time", "Size limit"]) await page.field(label).fill("");
      await page.field("Unacknowledged messages").selectOption("true");
    };
    await edit(reset, "default, expires unacknowledged", {
      retentionMs: null,
      retentionBytes: null,
      expireUnacknowledged: true,
    });
    await page.follow("Consumer groups");
    await page.row("forgotten", "300 KiB").waitFor();
    const { queueId } = (await admin.consumerProgress({ group: "forgotten" })).find(({ lag }) => lag > 0);
    await admin.deadLetter({ group: "forgotten", topic: "journal", queueId });
    defer(() => admin.deleteTopic({ topic: "%DLQ%forgotten" }));
    await page.row("forgotten", /0 B\s*300 KiB/).waitFor();
  });

  it("finds messages in four ways, and shows their content as text", async () => {
    await admin.createTopic({ topic: "notes", queues: 1 });
    const producer = client.producer();
    const json = '{"id":12345678901234567890,"items":[{"sku":"a, \\"b\\""}],"none":{}}';
    const marked = await producer.send({
      topic: "notes",
      body: MARKUP,
      tag: "red",
      orderKey: MARKUP,
      properties: { [MARKUP]: MARKUP },
    });
    await producer.send({
      topic: "notes",
      body: json,
      keys: ["invoice-9"],
      tag: "blue",
      orderKey: "order-17",
      properties: { region: "eu" },
    });
    await producer.send({ topic: "notes", body: Uint8Array.of(0, 255, 65), tag: "blue" });
    await consume({ group: "reds", topic: "notes", tags: "red" }, () => {});
    await consume({ group: "all", topic: "notes" }, () => {});
    await (await client.pullConsumer({ group: "idle", topic: "notes", from: "first" })).close();

    const page = await open("messages");
    const search = async (way, label?, value?) => {
      await page.field("Search by").selectOption(way);
      if (label) await page.getByRole(label === "From offset" ? "spinbutton" : "textbox", { name: label }).fill(value);
      await page.button("Search").click();
    };
    const rowsAre = (count) =>
      until(`${count} are found`, async () => (await page.locator("tbody tr").count()) === count);
    await page.field("Topic").fill("notes");
    await search("Time");
    await rowsAre(3);
    await page.picture("messages");
    await search("Key", "Key", "other");
    await page.sees("No message was found.");
    await search("Offset", "From offset", "2");
    await page.row("00 ff 41").getByRole("link").click();
    expect(await page.locator("pre").textContent()).to.match(/^00000000 {2}00 ff 41 +\.\.A$/);

    await page.goBack();
    await search("Message id", "Message id", marked.messageId);
    await page.follow(marked.messageId);
    expect(await page.locator("pre").textContent()).to.equal(MARKUP);
    expect(await page.getByText(MARKUP, { exact: true }).count()).to.equal(4);
    expect(await page.locator("main img, main b").count()).to.equal(0);
    expect(await page.button("JSON").isDisabled()).to.equal(true);

    await page.goBack();
    await search("Key", "Key", "invoice-9");
    await page.row("order-17").getByRole("link").click();
    expect(await page.locator("pre").textContent()).to.equal(
      '{\n  "id": 12345678901234567890,\n  "items": [\n    {\n      "sku": "a, \\"b\\""\n    }\n  ],\n  "none": {}\n}',
    );
    for (const row of [
      ["reds", "filtered out"],
      ["all", "done"],
      ["idle", "waiting"],
    ])
      await page.row(...row).waitFor();
    await page.picture("message");
    await page.button("Text").click();
    await until("it is shown as sent", async () => (await page.locator("pre").textContent()) === json);
  });

  it("pages through the messages of an order key", async () => {
    await admin.createTopic({ topic: "bursts", queues: 2 });
    const burst = Array.from({ length: 52 }, (_, i) => ({ topic: "bursts", orderKey: "k", body: `event ${i}` }));
    await client.producer().sendBatch(burst);
    for (const search of ["by=key&value=k", "by=time&fromMs=1"]) {
      const page = await open(`messages?topic=bursts&${search}`);
      await page.row("event 49").waitFor();
      await page.button("Next").click();
      await page.row("event 51").waitFor();
      expect([await page.locator("tbody tr").count(), await page.button("Next").isDisabled()]).to.deep.equal([2, true]);
    }
  });

  it("shows what blocks an orderly queue and why, dead-letters it, redrives it and resets the consumer group", async () => {
    await admin.createTopic({ topic: "orders", queues: 4, order: "strict" });
    const producer = client.producer();
    const send = (body, orderKey = "order-17") => producer.send({ topic: "orders", orderKey, body });
    const seen = [];
    let broken = true;
    await consume({ group: "billing", topic: "orders", orderly: true, instance: "billing-1" }, ({ body }) => {
      if (broken && body.toString() === "poison") throw new Error(`no such customer ${MARKUP}`);
      seen.push(body.toString());
    });
    for (const body of ["created", "poison", "shipped"]) await send(body);

    const page = await open("groups");
    await page.row("billing", "1 failing").waitFor();
    await page.picture("groups");
    await page.follow("billing");
    await page.row("offset 1", "blocks its queue", `no such customer ${MARKUP}`).waitFor();
    await page.row("billing-1", "orderly", "shop / 0, 1, 2, 3").waitFor();
    for (let i = 0; i < 5; i++) await send(`more ${i}`);
    await page.getByRole("img", { name: "Lag: 7 now" }).waitFor();
    await page.picture("group");

    await page.button("Dead-letter").click();
    await page.confirm("Cancel");
    expect(seen).to.deep.equal(["created"]);
    await page.button("Dead-letter").click();
    await page.confirm("Move to dead letters");
    await until("the queue goes on", () => seen.length === 7);
    await page.follow("Dead letters");
    await page.follow("billing");
    await page.row("orders", "poison").waitFor();
    await page.picture("dead-letters");
    await page.row("poison").getByRole("link").click();
    await page.follow("orders, offset 1");
    await page.follow("among its dead letters");
    await page.button("Discard").click();
    await page.confirm("Discard");
    await page.sees("Discarded 1 dead letter.");
    broken = false;
    await page.button("Redrive").click();
    await page.confirm("Redrive");
    await page.sees("Redrove 1 message.");
    await until("it comes again", () => seen.at(-1) === "poison");

    await page.follow("Consumer groups");
    await page.follow("billing");
    await page.button("Reset").click();
    await page.field("Continue from").selectOption("first");
    await page.confirm("Reset offsets");
    await until("all come again", () => seen.length === 16);
    expect(seen.slice(8, 11)).to.deep.equal(["created", "poison", "shipped"]);

    await page.button("Dismiss").click();
    await page.follow("Topics");
    await page.row("orders", "strict").waitFor();
    await page.picture("topics");
    await page.follow("orders");
    const rate = page.getByRole("img", { name: /^Messages per second: [1-9]/ });
    await until("a rate shows", async () => (await send("more", String(Math.random()))) && rate.isVisible());
    await page.picture("topic");
  });

  it("changes only the count of queues that was edited", async () => {
    await admin.createTopic({ topic: "counts", queues: 2 });
    const page = await open("topic?topic=counts");
    await page.button("Edit").click();
    await page.field("Read queues in each").fill("4");
    await page.confirm("Save");
    await page.row("shop / 3").waitFor();
    expect((await topicNamed("counts")).shards).to.deep.equal([{ brokerName: "shop", queues: 2, readQueues: 4 }]);
  });

  it("says which instances of a broadcasting consumer group an action is for (long)", async () => {
    await admin.createTopic({ topic: "prices", queues: 1 });
    for (const instance of ["east", "west"])
      await consume({ group: "caches", topic: "prices", broadcast: true, orderly: true, instance }, () =>
        Promise.reject(new Error("no")),
      );
    await client.producer().send({ topic: "prices", body: "poison" });
    const page = await open("group?group=caches");
    await page.button("Dead-letter", page.row("offset 0 at instance west")).click();
    await page.sees("caches at instance west continues without");
    await page.confirm("Move to dead letters");
    await page.sees("Moved offset 0");
    await page.button("Reset").click();
    await page.sees("every instance is reset");
    await page.confirm("Reset offsets");
    await page.sees("Reset 1 queue of prices");
    await page.follow("Its dead letters");
    await page.button("Redrive", page.row("prices at instance west")).click();
    await page.sees("for each instance that dead-lettered it");
    await page.sees("unless it was redriven before");
  });

  it("stops loading a page that was left while its tab was hidden (long)", async () => {
    await admin.createTopic({ topic: "doomed" });
    const page = await open("topic?topic=doomed");
    const hide = (hidden) =>
      page.evaluate(`void Object.defineProperty(document, "hidden", { value: ${hidden}, configurable: true })`);
    await page.button("Delete").click();
    await page.field("Type the topic's name").fill("doomed");
    await hide(true);
    await page.confirm("Delete topic");
    await page.button("Create topic").waitFor();
    const loaded = [];
    page.on("request", (request) => loaded.push(new URL(request.url()).pathname));
    await hide(false);
    await until("the list has been loaded again and again", () => loaded.length >= 4);
    expect(loaded).not.to.include("/api/topic");
  });

  it("follows a failover without a reload, and transfers leadership", async () => {
    const page = await open("cluster");
    const termUnder = async ({ name }) =>
      Number(/\d+$/.exec(await page.getByText(`Led by ${name} in term`).textContent())[0]);
    const first = await cluster.leader(client);
    const term = await termUnder(first);
    await page.row(first.name, "leader", /\d+%/).waitFor();
    await page.picture("cluster");
    await first.stop("SIGKILL");
    await page.row(first.name, "unreachable").waitFor();
    expect(await termUnder(await cluster.leader(client))).to.be.above(term);
    await page.picture("failover");

    await first.start();
    await page.button("Make leader", page.row(first.name, "follower")).click();
    await page.confirm("Transfer leadership");
    await page.sees(`Led by ${first.name}`);
    expect(await cluster.leader(client)).to.equal(first);
  });

  it("asks for an account when access control is on, and shows what that account may see (long)", async () => {
    const accounts = { root: { admin: true }, shop: {} };
    const settings = accessSettings(scratchDirectory(defer), accounts);
    const secured = await startCluster(defer, {
      settings,
      nameServerSettings: settings,
      nodes: 1,
      credentials: keysOf("root"),
    });
    await secured.client.admin.createTopic({ topic: "salaries" });
    const { url: securedUrl, run } = await startConsole(defer, secured.n);
    const page = await openPage(browser, defer, `${securedUrl}#/topics`);
    const signIn = async ({ accessKey, secretKey }) => {
      await page.field("Access key").fill(accessKey);
      await page.field("Secret key").fill(secretKey);
      await page.keyboard.press("Enter");
    };
    await signIn({ accessKey: "root", secretKey: "secret-of-nobody" });
    await page.sees("The access key is unknown, or the secret key is wrong.");
    await page.picture("sign-in");
    await signIn(keysOf("root"));
    await page.row("salaries").waitFor();
    await page.button("Sign out").click();
    await signIn(keysOf("shop"));
    await page.sees("Account shop is not an admin.");
    expect(await page.content()).not.to.contain("salaries");
    await page.follow("Cluster");
    await page.sees("Led by n0");

    await replaceFiles(secured.cluster, { [settings.aclFile]: accountsText({ root: accounts.root }) });
    await page.getByRole("heading", { name: "Sign in" }).waitFor();
    expect(run.stdout + run.stderr).not.to.contain("secret-of");
  });
});
