/** Checks the files in deploy/, and runs their commands as plain processes on loopback. */
import { X509Certificate } from "node:crypto";
import { cpSync, readFileSync } from "node:fs";
import { get as getOverTls } from "node:https";
import { join } from "node:path";
import { coversHost } from "@ordomq/auth";
import { connect } from "@ordomq/client";
import { expect } from "chai";
import { cleanups, failureOf, scratchDirectory, until } from "../support/basics.js";
import {
  COMPOSE,
  composeServers,
  deployFile,
  kubernetesServers,
  MANIFESTS,
  secureLineOf,
  systemdServers,
  unitValue,
} from "../support/deployments.js";
import { startRealLoad } from "../support/load.js";
import { get } from "../support/monitoring.js";
import { onLoopback } from "../support/on-loopback.js";
import { launch, launchOrdo, ORDO, ROOT } from "../support/processes.js";
import { adminOf } from "../support/secrets.js";
import { needs } from "../support/tools.js";

const { version, bin } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const ofKind = (wanted) => MANIFESTS.filter(({ kind }) => kind === wanted);
/** A broker gives itself this long to stop. */
const STOP_SECONDS = 20;
/** Before that, it may serve its classic clients for this long. */
const DRAIN_SECONDS = 40;

describe("the files in deploy/", () => {
  const defer = cleanups();

  it("name this version's image, whose entry point is ordo itself and whose user is not root", () => {
    const images = [
      ...Object.values(COMPOSE.services).map(({ image }) => image),
      ...ofKind("StatefulSet").map(({ spec }) => spec.template.spec.containers[0].image),
      ...readFileSync(join(ROOT, "docs/deployment.md"), "utf8").match(/ordomq:[\d.]+/g),
    ];
    expect([...new Set(images)]).to.deep.equal([`ordomq:${version}`]);
    expect(JSON.parse(/^ENTRYPOINT (.*)/m.exec(deployFile("Dockerfile"))[1])).to.deep.equal(Object.keys(bin));
    expect(deployFile("Dockerfile")).to.match(/^USER [1-9]\d*:/m);
  });

  it("give a broker time to stop, and publish no port beyond loopback", () => {
    for (const seconds of [
      ...Object.values(COMPOSE.services).map((service) => Number.parseInt(service.stop_grace_period)),
      ...ofKind("StatefulSet")
        .map(({ spec }) => spec.template.spec)
        .filter(({ containers }) => containers[0].name === "broker")
        .map((pod) => pod.terminationGracePeriodSeconds),
      Number(unitValue("broker", "TimeoutStopSec")),
    ])
      expect(seconds).to.be.above(DRAIN_SECONDS + STOP_SECONDS);
    expect(Object.values(COMPOSE.services).flatMap(({ ports = [] }) => ports)).to.deep.equal(["127.0.0.1:8080:8080"]);
  });

  it("let Kubernetes start all of a group at once, apart, and evict one at a time", () => {
    expect(ofKind("StatefulSet")).to.have.length(2);
    for (const { spec } of ofKind("StatefulSet")) {
      const { labels } = spec.template.metadata;
      const [service, budget] = ["Service", "PodDisruptionBudget"].map(
        (kind) => ofKind(kind).find(({ metadata }) => metadata.name === spec.serviceName).spec,
      );
      const [apart] = spec.template.spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution;
      expect(spec.podManagementPolicy).to.equal("Parallel");
      expect(service).to.include({ clusterIP: "None", publishNotReadyAddresses: true });
      expect(budget.maxUnavailable).to.equal(1);
      for (const selected of [
        service.selector,
        ...[budget.selector, spec.selector, apart.labelSelector].map(({ matchLabels }) => matchLabels),
      ])
        expect(selected).to.deep.equal(labels);
    }
  });

  it("fit Kubernetes' schemas (long)", async () => {
    for (const manifest of MANIFESTS) {
      const { [manifest.kind]: Model } = await import(`kubernetes-models/${manifest.apiVersion}/${manifest.kind}`);
      new Model(manifest).validate();
      expect(() => new Model({ ...manifest, spec: { ...manifest.spec, selector: 1 } }).validate()).to.throw("selector");
    }
  });

  it("pass systemd-analyze verify (long)", async function () {
    const units = ["broker", "namesrv"].map((unit) => join(ROOT, `deploy/systemd/ordomq-${unit}.service`));
    const { code, stdout, stderr } = await launch(defer, needs(this, "systemd-analyze"), ["verify", ...units]).done;
    // It only warns of a key that it does not know, and also speaks of the machine's own units.
    expect((stdout + stderr).split("\n").filter((line) => line.includes("ordomq"))).to.deep.equal([]);
    expect(code).to.equal(0);
  });

  /** A probe that is a program runs once its URL answers, since starting it over and over would starve the servers. */
  const passes = async (probe, env, tls) => {
    const url = new URL(/https?:[^']+/.exec(`${probe}`)[0]);
    const overTls = (resolve) =>
      getOverTls(url, { ...tls, agent: false }, (response) => resolve(response.resume().statusCode)).on(
        "error",
        resolve,
      );
    const status = url.protocol === "https:" ? await new Promise(overTls) : (await get(url.host, url.pathname)).status;
    if (status !== 200) return false;
    return !Array.isArray(probe) || (await launch(defer, process.execPath, probe.slice(1), { env }).done).code === 0;
  };

  /** Runs a platform's line beside the sample conf files, and returns that folder. */
  const secureWith = async (line) => {
    const cwd = scratchDirectory(defer);
    cpSync(join(ROOT, "configs/three-machines"), cwd, { recursive: true });
    const script = `ordo() { "$NODE" "$ORDO" "$@"; }\n${line.replace(/--dir \S+/, "--dir .")}`;
    const env = { ...process.env, NODE: process.execPath, ORDO };
    expect(await launch(defer, "sh", ["-c", script], { cwd, env }).done).to.include({ code: 0, stderr: "" });
    return cwd;
  };

  for (const [platform, read, line] of [
    ["compose", composeServers, `ordo ${COMPOSE.services.secure.command.join(" ")}`],
    ["Kubernetes", kubernetesServers, secureLineOf("deployment.md", "Kubernetes")],
    ["systemd", systemdServers, secureLineOf("operations.md", "Three machines")],
  ]) {
    it(`for ${platform}, as plain processes, are secured, pass their probes and keep order through a SIGTERM to the leader (long)`, async () => {
      const secured = await secureWith(line);
      const certificate = new X509Certificate(readFileSync(join(secured, "secrets/node.pem")));
      const hosts = read().flatMap((server) => (server.args[0] === "console" ? [] : server.hosts));
      expect(hosts.filter((host) => !coversHost(certificate, host))).to.deep.equal([]);
      const admin = adminOf(secured);
      const servers = await onLoopback(defer, read(), join(secured, "secrets"));
      const of = (command) => servers.filter(({ args }) => args[0] === command);
      const expectProbes = async (group) => {
        for (const { probes, env, run } of group)
          for (const probe of probes)
            await until(`${probe} passes`, () => (expect(run.stderr).to.equal(""), passes(probe, env, admin.tls)));
      };
      const start = (server) => {
        // The disk that the tests run on may be fuller than a server's should be.
        const roomy = server.args[0] === "broker" ? { ORDO_DISK_SPACE_WARNING_LEVEL_RATIO: "99" } : {};
        server.run = launchOrdo(defer, server.args, { cwd: server.cwd, env: { ...server.env, ...roomy } });
      };
      for (const server of [...of("namesrv"), ...of("broker")]) start(server);
      await expectProbes(of("broker"));
      for (const server of of("console")) start(server);

      const nameServers = of("namesrv").map(({ addressOf }) => addressOf(9876));
      const client = await connect({ nameServers, ...admin });
      defer(() => client.close());
      await client.admin.createTopic({ topic: "orders", queues: 4, order: "strict" });
      const load = await startRealLoad(defer, client);
      await load.progresses();
      await expectProbes([...of("namesrv"), ...of("console")]);
      expect(await failureOf(connect({ nameServers, tls: admin.tls }))).to.include({ code: "UNAUTHENTICATED" });
      const rows = await client.admin.clusterList();
      expect(rows.map(({ role }) => role)).to.have.members(["leader", "follower", "follower"]);
      const { address } = rows.find(({ role }) => role === "leader");
      const { run } = of("broker").find(({ addressOf }) => addressOf(10911) === address);
      run.child.kill("SIGTERM");
      expect((await run.done).code).to.equal(0);
      await load.finish();
      expect(servers.map((server) => server.run.stdout).join("")).to.not.contain("unknown key");
    });
  }
});
