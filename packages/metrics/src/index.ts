export { counter, type MetricFamily, gauge, type Labels, Metrics, type Sample } from "./metrics.js";
export { type Monitored, serveMonitoring } from "./routes.js";
