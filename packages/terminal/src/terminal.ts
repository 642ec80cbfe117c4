/** Commands write their output through this module, and throw its `CliError` for problems that the user can fix. */

/** An error that the user can act on. The command prints its message without a stack trace. */
export class CliError extends Error {
  override readonly name = "CliError";
}

/** Escapes control characters, so that untrusted text cannot move the cursor or forge a line of output. */
export function escapeControlChars(text: string): string {
  return text.replaceAll(/[^\P{Cc}\t]/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

export function printLine(line: string = ""): void {
  process.stdout.write(`${escapeControlChars(line)}\n`);
}

/** Writes to standard error. Use it for text that is not the command's result and must stay out of a pipe. */
export function printNote(line: string): void {
  process.stderr.write(`${escapeControlChars(line)}\n`);
}

export function pluralize(count: number, noun: string, plural: string = `${noun}s`): string {
  return `${count.toLocaleString("en-US")} ${count === 1 ? noun : plural}`;
}

/** Returns the code of a failed system call, such as "ENOENT", or "" for any other error. */
export function errnoCode(error: unknown): string {
  return error instanceof Error && "code" in error && "syscall" in error ? String(error.code) : "";
}

const FILE_PROBLEMS: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a directory",
  EACCES: "permission denied",
};

export function cannotRead(path: string, cause: unknown): CliError {
  return new CliError(`cannot read ${path}: ${FILE_PROBLEMS[errnoCode(cause)] ?? String(cause)}`, { cause });
}

export function cannotWrite(path: string, cause: unknown): CliError {
  const problems: typeof FILE_PROBLEMS = {
    ...FILE_PROBLEMS,
    ENOENT: "its directory does not exist",
    EEXIST: "it is a file",
  };
  return new CliError(`cannot write to ${path}: ${problems[errnoCode(cause)] ?? String(cause)}`, { cause });
}
