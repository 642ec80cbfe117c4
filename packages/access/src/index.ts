export { ACCOUNT, ADMIN, groupPermission, type Permission, topicPermission } from "./needs.js";
export { Authorizer, type Identity, type Principal } from "./gate.js";
export { authorizedRouter } from "./guarded-router.js";
export { authorizedRoutes, isLocal, type Routes } from "./http/routes.js";
export { type HttpApp, type HttpContext, HttpServer } from "./http/server.js";
export { type SecurityLog, readSecurityFiles, Security, type SecurityConfig } from "./security.js";
export { coversHost, type TlsFiles } from "./certificates.js";
export { SecurityError } from "./watched.js";
export { parseAccounts } from "./accounts-file.js";
