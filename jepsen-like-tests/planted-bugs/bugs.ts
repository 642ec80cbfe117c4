/** Lists every planted bug. */
import { ARCHIVE_BUGS } from "./archive-bugs.js";
import type { Bug } from "./bug.js";
import { CONDITIONAL_BUGS } from "./conditional-bugs.js";
import { CONSUME_BUGS } from "./consume-bugs.js";
import { EMIT_BUGS } from "./emit-bugs.js";
import { PRODUCE_BUGS } from "./produce-bugs.js";
import { RAFT_BUGS } from "./raft-bugs.js";
import { REMOTING_BUGS } from "./remoting-bugs.js";
import { RESIZE_BUGS } from "./resize-bugs.js";
import { SCHEDULED_BUGS } from "./scheduled-bugs.js";
import { STORAGE_BUGS } from "./storage-bugs.js";

export const BUGS: readonly Bug[] = [
  ...RAFT_BUGS,
  ...STORAGE_BUGS,
  ...ARCHIVE_BUGS,
  ...PRODUCE_BUGS,
  ...SCHEDULED_BUGS,
  ...CONSUME_BUGS,
  ...RESIZE_BUGS,
  ...EMIT_BUGS,
  ...CONDITIONAL_BUGS,
  ...REMOTING_BUGS,
];
