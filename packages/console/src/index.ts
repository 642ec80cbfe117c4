/**
 * This package is the web console: an HTTP server in src/ that calls the cluster through the SDK, and its pages in
 * web/.
 */
export { type ConsoleConfig, type RunningConsole, startConsole } from "./console.js";
