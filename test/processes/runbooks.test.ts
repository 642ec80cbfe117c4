/** Runs the commands of each section of docs/runbooks.md, as they are written, on real processes. */
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, until } from "../support/basics.js";
import { launch, ORDO, ROOT } from "../support/processes.js";
import { withSamples } from "../support/samples.js";

const SECTIONS = new Map(
  readFileSync(join(ROOT, "docs/runbooks.md"), "utf8")
    .split(/^## /m)
    .slice(1)
    .map((section) => [
      section.split("\n")[0],
      [...section.matchAll(/^```sh\n(.*?)\n```/gms)].flatMap(([, block]) => block.split("\n")),
    ]),
);

describe("the runbooks, as they are written (long)", () => {
  const defer = cleanups();
  const tried = new Set();

  /**
   * `before` causes the incident. Afterwards the message from before must be there, and the same producer must work.
   */
  function runbook(
    title,
    { folder = "", before = (_incident): unknown => null, after = (_incident): unknown => null } = {},
  ) {
    tried.add(title);
    it(title, async () => {
      const samples = await withSamples(defer, folder);
      const { cwd, env, start, stop, onFreePorts } = samples;
      const client = await samples.startAll();
      const producer = client.producer();
      const send = (body) => producer.send({ topic: "orders", body });
      const confOf = (name) => join("configs", folder, folder === "" ? `broker-${name}.conf` : `${name}.conf`);
      const members = async () => (await client.admin.raftStatus())[0].members;
      const caughtUp = (id) =>
        until(`${id} has caught up`, async () =>
          (await members()).some(
            ({ nodeId, role, reachable, lag }) => nodeId === id && role !== "learner" && reachable && lag === 0,
          ),
        );
      const destroy = async (name) => {
        await stop(confOf(name), "SIGKILL");
        rmSync(join(cwd, "data", folder, folder === "" ? `broker-a-${name}` : name), { recursive: true });
      };
      await client.admin.createTopic({ topic: "orders", queues: 1, order: "strict" });
      await send("before");
      await caughtUp("n0");
      const incident = { ...samples, client, destroy, members, output: "" };
      await before(incident);

      mkdirSync(join(cwd, "bin"));
      writeFileSync(join(cwd, "bin/ordo"), `#!/bin/sh\nexec "${process.execPath}" "${ORDO}" "$@"\n`, { mode: 0o755 });
      for (const written of SECTIONS.get(title)) {
        const line = await onFreePorts(written);
        const [, stopped] = /^# Stop (\w+)\.$/.exec(line) ?? [];
        const [, awaited] = /^# Wait until (\w+) has caught up\.$/.exec(line) ?? [];
        const [, started] = /^ordo broker -c (\S+) &$/.exec(line) ?? [];
        if (stopped) await stop(confOf(stopped));
        else if (awaited) await caughtUp(awaited);
        else if (started) await start(started);
        else {
          const { code, stdout, stderr } = await launch(defer, "sh", ["-c", line], {
            cwd,
            env: { ...env, PATH: `${cwd}/bin:${env.PATH}` },
            input: "",
          }).done;
          expect(code, `${line}\n${stderr}`).to.equal(line.endsWith("exits with 1") ? 1 : 0);
          incident.output += stdout;
        }
      }
      await send("after");
      const stored = await client.admin.readMessages({ topic: "orders", queueId: 0, from: "first" });
      expect(stored.map(({ body }) => body.toString())).to.deep.equal(["before", "after"]);
      await after(incident);
    });
  }
  const hasMembers =
    (...ids) =>
    async ({ members }) =>
      expect((await members()).map(({ nodeId }) => nodeId)).to.deep.equal(ids);

  runbook("A lost disk");
  runbook("A lost machine", { before: ({ destroy }) => destroy("n1"), after: hasMembers("n0", "n2", "n3") });
  runbook("A lost majority", {
    before: ({ destroy }) => Promise.all([destroy("n1"), destroy("n2")]),
    after: async (incident) => {
      expect(incident.output)
        .to.match(/Last entry +\d+, of term \d+/)
        .and.to.contain("Whatever the broker group acknowledged after that is lost");
      await hasMembers("n0", "n1", "n2")(incident);
    },
  });
  runbook("A lost master", { folder: "master-slave", before: ({ destroy }) => destroy("master") });
  runbook("A full disk", {
    after: async ({ client }) =>
      expect((await client.admin.getBrokerConfig())[0].settings.fileReservedTime).to.equal("24"),
  });
  runbook("A stuck consumer", {
    before: async (incident) => {
      const handle = ({ attempt, offset }) =>
        offset === 0 && attempt < 1000 ? Promise.reject(new Error("bad invoice")) : null;
      await incident.client.pushConsumer(
        { group: "billing", topic: "orders", orderly: true, from: "first", onError: () => {} },
        handle,
      );
      await until(
        "it is stuck",
        async () => (await incident.client.admin.consumerProgress({ group: "billing" }))[0].failing,
      );
    },
    after: ({ output }) =>
      expect(output)
        .to.match(/offset 0, \d+ attempts?: .*bad invoice/)
        .and.to.match(/REDRIVEN +LEFT\n1 +0/),
  });
  runbook("A changed address", {
    before: async ({ cwd, start, onFreePorts }) => {
      writeFileSync(
        join(cwd, "namesrv-new.conf"),
        await onFreePorts("bindAddress=127.0.0.1\nlistenPort=9877\nhttpPort=off"),
      );
      await start("namesrv-new.conf");
    },
    after: async ({ members, onFreePorts }) =>
      expect((await members())[2].address).to.equal(await onFreePorts("127.0.0.1:20932")),
  });
  runbook("Upgrade");
  runbook("Backup and restore", { after: hasMembers("n0") });

  it("are all tried", () => void expect([...tried]).to.deep.equal([...SECTIONS.keys()]));
});
