/** `ordo console` and `ordo dev` serve the console on this port unless a flag gives another. */
export const DEFAULT_CONSOLE_PORT = 8080;
