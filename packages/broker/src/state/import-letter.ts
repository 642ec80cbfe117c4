/** Applies the command that adds a dead letter from another system. */
import { deadLetterTopic, type LetterImport } from "@ordomq/protocol";
import type { ApplyContext } from "./apply-context.js";
import { enqueue } from "./message-commands.js";
import type { Producers } from "./producers.js";
import type { Result } from "./result.js";
import type { Topics } from "./topics.js";

export const IMPORTED_LETTERS_FORMAT = 8;

/** The sequence numbers keep the letters in order, drop a repeat, and refuse a late one of a session that has ended. */
export function importLetter(
  { topics, producers }: { readonly topics: Topics; readonly producers: Producers },
  group: string,
  imported: LetterImport,
  entry: ApplyContext,
): Result {
  const topic = deadLetterTopic(group);
  const batch = {
    ...imported,
    topic,
    queueMapId: "",
    queueId: 0,
    count: 1,
    dueAtMs: [],
    transactionGroup: "",
    duplicates: [],
  };
  return producers.storeInSequence(batch, () => {
    const letters = topics.ensureLocal(topic, entry.index);
    return letters.queueEnds.length === 0 ? topics.notFound(topic) : enqueue(letters, 0, 1, entry);
  });
}
