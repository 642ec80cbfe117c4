import { expect } from "chai";
import { cleanups, until } from "../../../test/support/basics.js";
import { counter, gauge, Metrics } from "../src/index.js";

describe("Metrics", () => {
  const defer = cleanups();

  function create() {
    const metrics = new Metrics({ node: "n0" }, "1.2.3");
    defer(() => metrics.close());
    const linesOf = async (prefix, families = [], ready = true) =>
      (await metrics.render(families, ready))
        .split("\n")
        .filter((line) => line.replace(/^# \w+ /, "").startsWith(prefix));
    return { metrics, linesOf };
  }

  it("renders gauges and counters with their help, type and labels, and a boolean as 0 or 1", async () => {
    const families = [
      gauge("x_up", "Whether it is up", [
        [{ id: "a" }, true],
        [{ id: "b" }, false],
      ]),
      gauge("x_offset", "May be negative", [[{}, -2.5]]),
      counter("x_total", "A count", [[{}, 7]]),
    ];
    expect(await create().linesOf("x_", families)).to.deep.equal([
      "# HELP x_up Whether it is up",
      "# TYPE x_up gauge",
      'x_up{id="a"} 1',
      'x_up{id="b"} 0',
      "# HELP x_offset May be negative",
      "# TYPE x_offset gauge",
      "x_offset -2.5",
      "# HELP x_total A count",
      "# TYPE x_total counter",
      "x_total 7",
    ]);
  });

  it("escapes a label's value, so that it cannot start a series of its own", async () => {
    const lines = await create().linesOf("x", [gauge("x", "help", [[{ topic: 'a"} 1\nx{b="\\' }, 1]])]);
    expect(lines.slice(2)).to.deep.equal([String.raw`x{topic="a\"} 1\nx{b=\"\\"} 1`]);
  });

  it("keeps no series from an earlier scrape, and renders none for a family without samples", async () => {
    const { linesOf } = create();
    const seriesOf = async (samples) => (await linesOf("x", [counter("x", "help", samples)])).slice(2);
    expect(await seriesOf([[{ topic: "a" }, 3]])).to.deep.equal(['x{topic="a"} 3']);
    expect(await seriesOf([[{ topic: "a" }, 3]])).to.deep.equal(['x{topic="a"} 3']);
    expect(await seriesOf([])).to.deep.equal([]);
  });

  it("records latencies in seconds under the server's labels, and a scrape does not reset them", async () => {
    const { metrics, linesOf } = create();
    const observe = metrics.latency("x_seconds", "help");
    observe(250);
    await linesOf("x_seconds");
    observe(500);
    expect(await linesOf("x_seconds")).to.include.members([
      'x_seconds_bucket{le="0.1",node="n0"} 0',
      'x_seconds_bucket{le="0.25",node="n0"} 1',
      'x_seconds_bucket{le="0.5",node="n0"} 2',
      'x_seconds_sum{node="n0"} 0.75',
      'x_seconds_count{node="n0"} 2',
    ]);
  });

  it("adds the version, readiness and event loop delay of the process", async () => {
    const { linesOf } = create();
    expect(await linesOf("ordomq_")).to.include.members([
      'ordomq_build_info{node="n0",version="1.2.3"} 1',
      'ordomq_ready{node="n0"} 1',
    ]);
    expect(await linesOf("ordomq_ready", [], false)).to.include('ordomq_ready{node="n0"} 0');
    await until("the event loop has been probed", async () =>
      /} [1-9]/.test((await linesOf("ordomq_event_loop_delay_seconds_count")).join()),
    );
  });
});
