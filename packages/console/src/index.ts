export { type ConsoleConfig, type RunningConsole, startConsole } from "./console.js";
