/** Receives each step of securing a cluster as it happens, so that a run that fails still shows what it has written. */
export interface Reporter {
  created(path: string): void;
  changed(path: string): void;
  warn(message: string): void;
}
