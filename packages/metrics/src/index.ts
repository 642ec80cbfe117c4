/** This package serves the health probes and Prometheus metrics of a broker or a name server. */
export { counter, gauge, type Labels, type MetricFamily, Metrics, type Sample } from "./metrics.js";
export { type Monitored, serveMonitoring } from "./routes.js";
