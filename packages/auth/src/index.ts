/**
 * This package authenticates and authorizes the callers of gRPC and HTTP ports, and loads accounts and certificates.
 */
export { parseAccounts } from "./accounts-file.js";
export { authorizedRouter } from "./authorized-router.js";
export { Authorizer, type Identity, type Principal } from "./authorizer.js";
export { coversHost, type TlsFiles } from "./certificates.js";
export { authorizedRoutes, isLocal, type Routes } from "./http/routes.js";
export { type HttpApp, type HttpContext, HttpServer } from "./http/server.js";
export { ACCOUNT, ADMIN, groupPermission, type Permission, topicPermission } from "./permissions.js";
export { readSecurityFiles, Security, type SecurityConfig, type SecurityLog } from "./security.js";
export { SecurityError } from "./watched-files.js";
