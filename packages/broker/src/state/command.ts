/** Encodes a log entry's data: the format version (u8), the command's length (u32), the `Command`, then any records. */
import { StoreError } from "@ordomq/commitlog";
import { asBuffer, Command, encode, LOG_FORMAT, messageOf } from "@ordomq/protocol";

export const COMMAND_FORMAT_VERSION = 1;
const PREFIX_BYTES = 5;

export type Change = NonNullable<Command["change"]>;

const NEEDS_FORMAT: Partial<Record<Change["$case"], number>> = {
  truncatePrefix: 2,
  rewritePending: 2,
  changeTopic: 2,
  deleteTopic: 2,
  deleteGroup: 2,
  setWritable: 2,
  changeNameServers: 2,
  popDeliver: 3,
  updateInFlight: 3,
  tick: 4,
};

export class FormatTooNew extends StoreError {
  constructor(part: string) {
    super("STORE_TOO_NEW", `the ${part} is from a newer OrdoMQ; upgrade this node`);
  }
}

/** The store has verified the checksum, so bytes that do not decode were written that way and cannot be repaired. */
export function decodeStored<T>(part: string, decode: () => T): T {
  try {
    return decode();
  } catch (error) {
    throw new StoreError("STORE_DAMAGED", `the store is corrupt: ${part} cannot be parsed (${messageOf(error)})`);
  }
}

export function formatOf(kind: Change["$case"]): number {
  return NEEDS_FORMAT[kind] ?? 1;
}

export type Stamp = Pick<Command, "timeMs" | "clockUncertaintyMs" | "behindMs" | "leapMs">;

export interface DecodedCommand extends Readonly<Stamp> {
  readonly change: Change;
  readonly records: Buffer;
}

export function encodeCommand(
  timeMs: number,
  change: Change,
  records: Uint8Array = new Uint8Array(0),
  { clockUncertaintyMs = 0, behindMs = 0, leapMs = 0 }: Partial<Omit<Stamp, "timeMs">> = {},
): Buffer {
  const command = encode(Command, { timeMs, clockUncertaintyMs, behindMs, leapMs, change });
  const data = Buffer.allocUnsafe(PREFIX_BYTES + command.length + records.length);
  data.writeUInt8(COMMAND_FORMAT_VERSION, 0);
  data.writeUInt32LE(command.length, 1);
  data.set(command, PREFIX_BYTES);
  data.set(records, PREFIX_BYTES + command.length);
  return data;
}

/** Throws on a command that only a newer release knows. Skipping it would make this replica differ from the others. */
export function decodeCommand(bytes: Uint8Array): DecodedCommand {
  const data = asBuffer(bytes);
  if (data[0] === COMMAND_FORMAT_VERSION) {
    const end = data.length < PREFIX_BYTES ? Infinity : PREFIX_BYTES + data.readUInt32LE(1);
    const { timeMs, clockUncertaintyMs, behindMs, leapMs, change } = decodeStored("an entry of the log", () => {
      if (end > data.length) throw new Error("it is cut short");
      return Command.decode(data.subarray(PREFIX_BYTES, end));
    });
    const known = change !== undefined && (change.$case !== "raiseFormat" || change.value <= LOG_FORMAT);
    if (known) return { timeMs, clockUncertaintyMs, behindMs, leapMs, change, records: data.subarray(end) };
  }
  throw new FormatTooNew("log");
}
