/** A mistake or a condition that the user can act on. It is shown as one message, without a stack trace. */
export class CliError extends Error {
  override readonly name = "CliError";
}

/** Keeps other people's text from moving the cursor or forging a line. */
export function printable(text: string): string {
  return text.replaceAll(/[^\P{Cc}\t]/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

export function say(line: string = ""): void {
  process.stdout.write(`${printable(line)}\n`);
}

/** For what is not the command's result, and so must stay out of a pipe. */
export function note(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

export function counted(count: number, noun: string, plural: string = `${noun}s`): string {
  return `${count.toLocaleString("en-US")} ${count === 1 ? noun : plural}`;
}

export function systemCode(error: unknown): string {
  return error instanceof Error && "code" in error && "syscall" in error ? String(error.code) : "";
}

const FILE_PROBLEMS: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a directory",
  EACCES: "permission denied",
};

export function cannotRead(path: string, cause: unknown): CliError {
  return new CliError(`cannot read ${path}: ${FILE_PROBLEMS[systemCode(cause)] ?? String(cause)}`, { cause });
}

export function cannotWrite(path: string, cause: unknown): CliError {
  const problems: typeof FILE_PROBLEMS = {
    ...FILE_PROBLEMS,
    ENOENT: "its directory does not exist",
    EEXIST: "it is a file",
  };
  return new CliError(`cannot write to ${path}: ${problems[systemCode(cause)] ?? String(cause)}`, { cause });
}
