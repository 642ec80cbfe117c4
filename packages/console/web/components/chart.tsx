/** This component draws a time series as a line chart, with uPlot. */
import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import type { Sample } from "../../src/time-series.js";
import { count, time } from "../format.js";

const HEIGHT = 180;
const MIN_SPAN_S = 60;

export function Chart({ label, samples }: { label: string; samples: readonly Sample[] }): VNode {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  useEffect(() => {
    const element = box.current;
    if (element === null) return undefined;
    const chart = new uPlot(optionsOf(label, element), [[], []], element);
    const observer = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    plot.current = chart;
    return (): void => {
      observer.disconnect();
      chart.destroy();
    };
  }, [label]);
  useEffect(
    () => plot.current?.setData([samples.map(([atMs]) => atMs / 1000), samples.map(([, value]) => value)]),
    [samples],
  );
  const values = samples.flatMap(([, value]) => value ?? []);
  const summary =
    values.length === 0
      ? "not measured yet"
      : `${count(values.at(-1) ?? 0)} now, at most ${count(Math.max(...values))}`;
  return <div ref={box} class="chart" role="img" aria-label={`${label}: ${summary}`} />;
}

function optionsOf(label: string, element: HTMLElement): uPlot.Options {
  const colour = (name: string) => (): string => getComputedStyle(element).getPropertyValue(name);
  const axis = { stroke: colour("--faint"), grid: { stroke: colour("--line"), width: 1 }, ticks: { show: false } };
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [12, 32, 0, 0],
    cursor: { y: false, drag: { x: false } },
    legend: { show: false },
    scales: {
      x: { range: ({ data: [times] }) => spanOf(times[0], times[times.length - 1]) },
      y: { range: (_, __, max) => [0, Math.max(5, max * 1.1)] },
    },
    axes: [
      { ...axis, size: 30, space: 110, values: (_, marks) => marks.map((seconds) => time(seconds * 1000).slice(11)) },
      { ...axis, size: 72 },
    ],
    series: [{}, { label, stroke: colour("--accent"), fill: colour("--wash"), width: 2 }],
  };
}

/** The x axis spans at least a minute, so a new series grows in from the right. */
function spanOf(first: number = Date.now() / 1000, last: number = first): [number, number] {
  return [Math.min(first, last - MIN_SPAN_S), last];
}
