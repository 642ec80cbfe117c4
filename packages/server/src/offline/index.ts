/** This folder has the operations on a store that no node is running on: verify, back up, recover and restore. */
export { writeBackup } from "./backup.js";
export { recoverStore, restoreBackup } from "./recover.js";
export { verifyStoppedStore } from "./verify.js";
