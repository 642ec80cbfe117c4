/** This module holds the file descriptor budget of the whole process, and reads the system's limit for it. */
import { DescriptorBudget, RAISE_THE_LIMIT } from "./descriptor-budget.js";
import type { ServerLog } from "./throttled-logger.js";

/**
 * Node raises the soft limit to the hard limit at startup. Only Node's diagnostic report shows the limit, and on
 * Windows it shows none.
 */
function readOpenFileLimit(): number {
  const report: { userLimits?: { open_files?: { soft: number | "unlimited" } } } = process.report.getReport();
  const soft = report.userLimits?.open_files?.soft;
  return typeof soft === "number" ? soft : Infinity;
}

/** The system's limit applies to the process, so all ports and outbound connections share this budget. */
export const processDescriptors = new DescriptorBudget(readOpenFileLimit);

/**
 * Call this as a server starts, with the most files that it opens at once. Call the returned function when it stops.
 */
export function reserveDescriptors(files: number, maxConnections: number, log: ServerLog): () => void {
  const release = processDescriptors.reserve(files);
  const { limit, pinnable } = processDescriptors;
  if (pinnable < maxConnections)
    log.warn(
      {},
      `the limit of ${limit} open files leaves room for ${pinnable} long-lived connections; ${RAISE_THE_LIMIT}`,
    );
  return release;
}
