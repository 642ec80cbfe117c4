/** What OrdoMQ's other packages may import from the SDK. Applications get only what sdk.ts exports. */
export { dialOptionsOf } from "./credentials.js";
export * from "./sdk.js";
