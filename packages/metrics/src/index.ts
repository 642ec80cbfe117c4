export { counter, gauge, type Labels, type MetricFamily, Metrics, type Sample } from "./metrics.js";
export { type Monitored, serveMonitoring } from "./routes.js";
