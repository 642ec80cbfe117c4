/** Installs the package as its users do. It needs git and the npm registry, so it has its own command. */
import { copyFileSync, existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect } from "chai";
import { cleanups, scratchDirectory, until } from "../support/basics.js";
import { expectOneError, launch, ROOT } from "../support/processes.js";

const TYPED_USE = `
import { connect, OrdoError, type Message } from "ordomq";
const client = await connect({ nameServers: "127.0.0.1:9876" });
const { offset }: { offset: number } = await client.producer().send({ topic: "orders", body: "paid" });
await client.pushConsumer({ group: "g", topic: "orders" }, (message: Message) => message.body.readUInt8(offset));
export const outcome: "refused" | "unknown" | undefined = new OrdoError("CLOSED", "").outcome;
// @ts-expect-error If the types were missing, this would pass.
await client.producer().send({ topic: "orders", body: 17 });
`;

describe("the ordomq package", () => {
  const defer = cleanups();
  // npm passes its settings for this repository to the scripts that it runs, and a user's shell has none of them.
  const env = Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(registry|cache))|^INIT_CWD$/.test(name)),
  );
  const run = async (cwd, command, ...args) => {
    const { code, stdout, stderr } = await launch(defer, command, args, { cwd, env, input: "" }).done;
    expect(code, `${command} ${args.join(" ")}\n${stdout}\n${stderr}`).to.equal(0);
    return stdout;
  };

  async function expectUsable(source) {
    const app = scratchDirectory(defer);
    await run(app, "npm", "install", "--prefix", ".", source);
    expect(await run(app, "npx", "--no", "ordo", "demo", "--count", "2000")).to.contain(
      "OK: every acknowledged message",
    );

    const chaos = ["chaos", "--duration", "6", "--faults", "isolate", "--out", "run"];
    expect(await run(app, "npx", "--no", "ordo", ...chaos)).to.contain("PASS");
    expect(existsSync(join(app, "run", "report.html"))).to.equal(true);
    const rocketMq = ["--no", "ordo", "chaos", "--workload", "rocketmq"];
    expectOneError(
      await launch(defer, "npx", rocketMq, { cwd: app, env, input: "" }).done,
      "npm install rocketmq-client-nodejs@",
    );

    writeFileSync(join(app, "use.mts"), TYPED_USE);
    await run(
      app,
      `${ROOT}node_modules/.bin/tsc`,
      "--noEmit",
      "--strict",
      "--module",
      "nodenext",
      "--target",
      "es2022",
      "use.mts",
    );
    expect(await run(app, process.execPath, "-p", "typeof require('ordomq').connect")).to.equal("function\n");

    const dev = launch(defer, join(app, "node_modules/.bin/ordo"), ["dev", "--port", "0"], { env });
    defer(() => (dev.child.kill("SIGINT"), dev.done));
    await until("ordo dev is ready", () => dev.stdout.includes("Ready.") || dev.stderr);
    copyFileSync(`${ROOT}examples/strict-order.mjs`, join(app, "example.mjs"));
    const [address] = dev.stdout.match(/127\.0\.0\.1:\d+/);
    const output = await run(app, process.execPath, "example.mjs", address);
    expect(output).to.equal("order-17 created\norder-17 paid\norder-17 shipped\n");

    const bench = await run(app, "npx", "--no", "ordo", "bench", "-n", address, "--duration", "1", "--json");
    expect(JSON.parse(bench).consumed.count).to.be.above(0);
    const web = launch(defer, join(app, "node_modules/.bin/ordo"), ["console", "-n", address, "--port", "0"], { env });
    await until("ordo console is ready", () => web.stdout.includes("http") || web.stderr);
    for (const { stdout } of [dev, web]) {
      const textOf = async (path) => (await fetch(/http:\S+/.exec(stdout)[0] + path)).text();
      expect(await textOf("")).to.contain('src="app.js"');
      expect(await textOf("app.js")).to.contain("Dead letters");
      expect(JSON.parse(await textOf("api/topicNames"))).to.contain("ordo-bench");
    }
  }

  it("installs from the tarball of npm pack", async () => {
    const destination = scratchDirectory(defer);
    await run(ROOT, "npm", "pack", "--pack-destination", destination);
    await expectUsable(join(destination, readdirSync(destination)[0]));
  });

  it("installs from a git URL", async () => {
    // A repository of the working tree, so that changes are tested before they are committed.
    const repository = scratchDirectory(defer);
    const files = await run(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
    for (const file of files.split("\0").filter((name) => name !== "" && existsSync(join(ROOT, name)))) {
      mkdirSync(dirname(join(repository, file)), { recursive: true });
      copyFileSync(join(ROOT, file), join(repository, file));
    }
    await run(repository, "git", "init", "--quiet");
    await run(repository, "git", "add", "--all");
    const identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
    await run(repository, "git", ...identity, "commit", "--quiet", "--message", "Snapshot");
    await expectUsable(`git+${pathToFileURL(repository).href}`);
  });
});
