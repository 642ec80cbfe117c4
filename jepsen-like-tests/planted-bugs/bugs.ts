/** Lists every planted bug. */
import type { Bug } from "./bug.js";
import { CONSUME_BUGS } from "./consume-bugs.js";
import { PRODUCE_BUGS } from "./produce-bugs.js";
import { RAFT_BUGS } from "./raft-bugs.js";
import { SCHEDULED_BUGS } from "./scheduled-bugs.js";
import { STORAGE_BUGS } from "./storage-bugs.js";

export const BUGS: readonly Bug[] = [
  ...RAFT_BUGS,
  ...STORAGE_BUGS,
  ...PRODUCE_BUGS,
  ...SCHEDULED_BUGS,
  ...CONSUME_BUGS,
];
