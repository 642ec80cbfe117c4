/** Tests the metrics, probes and alert rules with a real Prometheus and promtool. */
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "@ordomq/local-cluster";
import { expect } from "chai";
import { parse, stringify } from "yaml";
import { cleanups, scratchDirectory, until } from "../support/basics.js";
import { startRealLoad } from "../support/load.js";
import { allReady, get, httpAddressOf } from "../support/monitoring.js";
import { launch, ROOT, startCluster } from "../support/processes.js";
import { serversOf } from "../support/secrets.js";
import { needs } from "../support/tools.js";

const PROMETHEUS = join(ROOT, "deploy/prometheus");
const read = (...path) => readFileSync(join(...path), "utf8");
const RULES = parse(read(PROMETHEUS, "alerts.yml")).groups.flatMap(({ rules }) => rules);
const DASHBOARD = JSON.parse(read(ROOT, "deploy/grafana/ordomq.json"));
const QUERIES = DASHBOARD.panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr));
const MANUAL = read(ROOT, "docs/monitoring.md");
const namesIn = (text) => [...new Set(text.match(/\b(ordomq|rocketmq|process|nodejs)_\w+/g))];
const probe = (server, path) => get(httpAddressOf(server), path);

describe("the alert rules", () => {
  const defer = cleanups();

  it("pass promtool's checks and their unit tests (long)", async function () {
    const promtool = needs(this, "promtool");
    for (const args of [
      ["check", "config", "prometheus.yml"],
      ["test", "rules", "alerts.test.yml"],
    ]) {
      const { code, stdout, stderr } = await launch(defer, promtool, args, { cwd: PROMETHEUS }).done;
      expect(code, stdout + stderr).to.equal(0);
    }
  });

  it("each fire in a unit test, and are in the manual", () => {
    const cases = parse(read(PROMETHEUS, "alerts.test.yml")).tests.flatMap((each) => each.alert_rule_test);
    const alerts = RULES.map(({ alert }) => alert);
    expect([...new Set(cases.flatMap(({ alertname, exp_alerts }) => (exp_alerts ? alertname : [])))]).to.have.members(
      alerts,
    );
    expect([...new Set(MANUAL.match(/(?<=`)Ordo\w+/g))]).to.have.members(alerts);
  });
});

describe("a monitored group of real processes (long)", () => {
  const atEnd = cleanups(after);
  const defer = cleanups();
  let cluster, client;
  const scrapeAll = () => Promise.all(serversOf(cluster).map(async (each) => (await probe(each, "/metrics")).text));
  const ready = () => allReady(serversOf(cluster).map(httpAddressOf));

  before(async () => {
    ({ cluster, client } = await startCluster(atEnd, { settings: { refillBytesPerSecond: 65_536 } }));
    await client.admin.createTopic({ topic: "orders", queues: 4, order: "strict" });
    await client.admin.createTopic({ topic: "007", queues: 1 });
    const producer = client.producer();
    for (const body of ["a", "b", "c"]) await producer.send({ topic: "007", body });
    const consumer = await client.pushConsumer(
      { group: "__proto__", topic: "007", from: "first", maxRetries: 0, onError: () => {} },
      () => Promise.reject(new Error("no")),
    );
    await until("they are dead letters", async () => /dlq_offset{.*} 3/.test((await scrapeAll()).join("\n")));
    await consumer.close();
    await producer.send({ topic: "007", body: "d" });
    await ready();
  });

  it("exports the metrics that the manual lists, and all that the alerts and the dashboard use", async () => {
    const text = (await scrapeAll()).join("\n");
    const series = text.match(/^\w+/gm);
    expect(series).to.include.members(namesIn([...RULES.map(({ expr }) => expr), JSON.stringify(DASHBOARD)].join(" ")));
    const tables = MANUAL.match(/^\|[^|]+/gm).join(" ");
    expect([...new Set(text.match(/(?<=^# TYPE )\w+/gm))]).to.have.members(namesIn(tables));
  });

  it("passes promtool's lint, but for rocketmq-exporter's own camelCase labels", async function () {
    const promtool = needs(this, "promtool");
    const complaints = [];
    for (const text of await scrapeAll()) {
      const { code, stdout, stderr } = await launch(defer, promtool, ["check", "metrics"], { input: `${text}\n` }).done;
      expect(code).to.equal(text.includes("rocketmq_") ? 3 : 0);
      complaints.push(...(stdout + stderr).split("\n").filter((line) => line !== ""));
    }
    expect([...new Set(complaints)]).to.have.members(
      ["group_diff", "broker_tps", "broker_qps", "brokeruntime_commitlog_disk_ratio"].map(
        (name) => `rocketmq_${name} label names should be written in 'snake_case' not 'camelCase'`,
      ),
    );
  });

  it("is scraped by Prometheus, which counts each message once and answers every query of the dashboard", async function () {
    const prometheus = needs(this, "prometheus");
    const cwd = scratchDirectory(defer);
    const config = parse(read(PROMETHEUS, "prometheus.yml"));
    config.global = { scrape_interval: "500ms", evaluation_interval: "500ms" };
    for (const job of config.scrape_configs) {
      const servers = job.job_name === "ordomq-broker" ? cluster.brokers : cluster.nameServers;
      job.static_configs = [{ targets: servers.map(httpAddressOf) }];
    }
    writeFileSync(join(cwd, "prometheus.yml"), stringify(config));
    copyFileSync(join(PROMETHEUS, "alerts.yml"), join(cwd, "alerts.yml"));
    const address = `127.0.0.1:${await freePort()}`;
    launch(
      defer,
      prometheus,
      ["--config.file=prometheus.yml", "--storage.tsdb.path=data", `--web.listen-address=${address}`],
      { cwd },
    );
    await until("Prometheus is ready", async () => (await get(address, "/-/ready")).status === 200);
    const query = async (expr) => {
      const { status, text } = await get(address, `/api/v1/query?query=${encodeURIComponent(expr)}`);
      expect(status, `${expr}: ${text}`).to.equal(200);
      return JSON.parse(text).data.result.map(({ value }) => Number(value[1]));
    };
    await until("all four are scraped twice", async () => (await query("sum_over_time(up[1m]) >= 2")).length === 4);

    expect(await query('sum(rocketmq_producer_offset{topic="007"})')).to.deep.equal([4]);
    expect(await query('sum(rocketmq_group_diff{group="__proto__"})')).to.deep.equal([1]);
    expect(await query("sum(ordomq_serving)")).to.deep.equal([1]);
    expect(await query("ordomq_namesrv_registered_nodes")).to.deep.equal([3]);
    expect(await query("ordomq_fsync_seconds_count > 0")).to.have.length(3);
    expect(await query("ordomq_raft_commit_seconds_sum > 0")).to.not.deep.equal([]);
    for (const expr of QUERIES) {
      const filled = expr.replaceAll(/\$(cluster|broker)/g, ".+").replaceAll("$__rate_interval", "1m");
      expect(await query(filled), expr).to.not.deep.equal([]);
    }
    await until("every rule is evaluated", async () => {
      const { groups } = JSON.parse((await get(address, "/api/v1/rules")).text).data;
      return groups.flatMap(({ rules }) => rules).filter(({ health }) => health === "ok").length === RULES.length;
    });
  });

  it("is restarted under load by /readyz alone, with no failed send", async () => {
    const load = await startRealLoad(defer, client);
    for (const server of serversOf(cluster)) {
      await ready();
      expect(await server.stop("SIGTERM")).to.equal(0);
      await load.progresses();
      await server.start();
    }
    await ready();
    await load.finish();
  });

  it("has a node that is behind alive but not ready, and so one that has no majority", async () => {
    const leader = await cluster.leader(client);
    const [behind, other] = cluster.brokers.filter((each) => each !== leader);
    await behind.stop("SIGTERM");
    // The leader keeps 16 MiB in memory. The rest takes minutes at this broker group's catch-up rate.
    const producer = client.producer();
    for (let i = 0; i < 32; i++) await producer.send({ topic: "007", body: Buffer.alloc(1 << 20) });
    await behind.start();
    const applied = async () =>
      Number(/^ordomq_raft_applied_index.* (\d+)$/m.exec((await probe(behind, "/metrics")).text)[1]);
    const loopProbes = async () =>
      Number(/^ordomq_event_loop_delay_seconds_count.* (\d+)$/m.exec((await probe(behind, "/metrics")).text)[1]);
    await until("it follows", async () => (await probe(behind, "/readyz")).text === "catching up");
    // A node with nothing to catch up on would be ready well within these 8 turns of its 200 ms timer.
    const probesBefore = await loopProbes();
    await until("it has run for a while", async () => (await loopProbes()) > probesBefore + 8);
    expect(await probe(behind, "/readyz")).to.deep.equal({ status: 503, text: "catching up" });
    expect((await probe(behind, "/healthz")).status).to.equal(200);

    // A leader that needs it for a majority replicates to it at full speed.
    const [{ commitIndex }] = await client.admin.raftStatus();
    await other.stop("SIGKILL");
    await allReady([httpAddressOf(behind)]);
    expect(await applied()).to.be.at.least(commitIndex);

    await behind.stop("SIGKILL");
    expect((await probe(leader, "/metrics")).status).to.equal(200);
    await until("the leader has stepped down", async () => (await probe(leader, "/readyz")).text === "no leader known");
    expect((await probe(leader, "/healthz")).status).to.equal(200);
    expect((await probe(leader, "/metrics")).text)
      .to.match(/^ordomq_serving.* 0$/m)
      .and.not.contain("rocketmq_");
  });
});
