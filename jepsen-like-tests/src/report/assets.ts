/** Holds the script and the style sheet that are inlined into the HTML report. */
/** Draws the report's charts. It gets its data from the element `series`, and writes only text into the page. */
export const SCRIPT = `
const { seconds, latency, perSecond, terms, faults } = JSON.parse(document.getElementById("series").textContent);
const COLOURS = ["#0b62a4", "#1a8f5c", "#c92a2a", "#7048a8", "#555555", "#b8860b", "#0b8a96"];
const charts = [];

function shade(chart) {
  const { ctx, bbox } = chart;
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, 0, bbox.width + 40 * devicePixelRatio, bbox.top + bbox.height);
  ctx.clip();
  ctx.font = 11 * devicePixelRatio + "px system-ui";
  ctx.textAlign = "left";
  ctx.textBaseline = "top";
  const rowEnds = [];
  const shown = faults.filter(({ from, to }) => to >= chart.scales.x.min && from <= chart.scales.x.max);
  for (const { from, to, kind } of shown) {
    const left = Math.max(bbox.left, chart.valToPos(from, "x", true));
    const width = Math.max(1, Math.min(bbox.left + bbox.width, chart.valToPos(to, "x", true)) - left);
    ctx.fillStyle = "rgba(240, 160, 40, 0.2)";
    ctx.fillRect(left, bbox.top, width, bbox.height);
    const row = [0, 1, 2].find((i) => (rowEnds[i] ?? -Infinity) < left);
    if (row === undefined || chart !== charts[0] || shown.length > 45) continue;
    ctx.fillStyle = "#7a4a00";
    ctx.fillText(kind, left + 2, (2 + 13 * row) * devicePixelRatio);
    rowEnds[row] = left + ctx.measureText(kind).width + 8;
  }
  ctx.restore();
}

function nameFaults(chart) {
  const at = chart.posToVal(chart.cursor.left, "x");
  const here = chart.cursor.left < 0 ? [] : faults.filter(({ from, to }) => from <= at && at <= to);
  document.getElementById("pointed").textContent = here.map(({ kind, detail }) => kind + ": " + detail).join("; ");
}

function draw(id, rows, y, style) {
  const height = id === "latency" ? 290 : 230;
  const place = document.getElementById(id);
  const series = rows.map(([label], i) => ({ label, stroke: COLOURS[i % COLOURS.length], points: { show: false }, ...style }));
  const chart = new uPlot(
    {
      width: place.clientWidth,
      height,
      padding: [id === "latency" ? 44 : 10, 24, 0, 0],
      cursor: { y: false, sync: { key: "run" } },
      scales: { x: { time: false }, y },
      axes: [{ values: (_, ticks) => ticks.map((tick) => tick + " s") }, { size: 72, incrs: id === "terms" ? [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000] : undefined }],
      series: [{ label: "second" }, ...series],
      hooks: { drawAxes: [shade], setCursor: [nameFaults] },
    },
    [seconds, ...rows.map(([, points]) => points)],
    place,
  );
  charts.push(chart);
  addEventListener("resize", () => chart.setSize({ width: place.clientWidth, height }));
}

draw("latency", Object.entries(latency), { distr: 3 }, { width: 1.25 });
draw("throughput", Object.entries(perSecond), {}, { width: 1.25 });
draw("terms", terms, {}, { width: 4, paths: uPlot.paths.stepped({ align: 1 }), points: { show: true, size: 4, width: 2 } });
`;

export const STYLE = `
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 1200px; margin: 0 auto; padding: 16px 24px 48px; }
h1 { font-size: 24px; margin-bottom: 4px; }
h2 { font-size: 18px; margin: 28px 0 6px; }
.verdict { padding: 10px 14px; border-radius: 6px; font-weight: 600; overflow-wrap: anywhere; }
.pass { background: #d9f2e3; } .fail { background: #fbdcdc; } .inconclusive { background: #fdf0cc; }
.hint { color: #595959; margin: 0; }
#pointed { position: sticky; top: 0; z-index: 200; min-height: 1.45em; margin: 0; color: #7a4a00; background: #fff; }
table { border-collapse: collapse; }
th, td { text-align: left; padding: 2px 20px 2px 0; vertical-align: top; }
td:nth-child(n + 4) { overflow-wrap: anywhere; }
td:nth-child(3) { white-space: nowrap; }
thead th { border-bottom: 1px solid #ccc; white-space: nowrap; }
.u-legend th, .u-legend td { padding: 4px; }
pre { background: #f4f4f4; padding: 8px 12px; margin: 4px 0 10px; font-size: 13px; white-space: pre-wrap; overflow-wrap: anywhere; }
summary { cursor: pointer; overflow-wrap: anywhere; }
`;
