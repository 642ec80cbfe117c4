import type { Clock } from "@ordomq/runtime";
import type { Translator } from "./translator.js";
import type { Sides } from "../target/target-topics.js";

/** What the parts of a running migration share. */
export interface MigrationContext extends Sides {
  readonly clock: Clock;
  readonly translator: Translator;
  /** Tells the operator of something that does not stop the migration. */
  readonly warn: (text: string) => void;
}
