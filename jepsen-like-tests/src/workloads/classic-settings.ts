/** Holds the settings of the workload `remoting` on which its clients and the brokers must agree. */

/** The clients' forwarder stands in for this address, so nothing dials it. */
export const STABLE_ADDRESS = "127.0.0.1:1";

/**
 * The times that RocketMQ's Java client 4.9 keeps. Its periods, and the brokers' that match them, are cut to a tenth, so
 * that a short run outlasts locks and members. The timeouts of its calls stay, since they race the brokers' elections.
 */
export const PERIOD_MS = {
  routes: 3000,
  heartbeat: 3000,
  rebalance: 2000,
  renewLocks: 2000,
  trustLock: 3000,
  commit: 500,
  suspendPull: 1500,
  afterFailedPull: 300,
  afterFailedLock: 300,
  afterFailedHandler: 100,
  afterFailedSendBack: 500,
} as const;

export const TIMEOUT_MS = { usual: 3000, lock: 1000, offset: 5000, sendBack: 5000, pull: 3000 } as const;

/** The brokers' side of the periods above. */
export const BROKER_MS = { lock: 6000, member: 12_000 } as const;
