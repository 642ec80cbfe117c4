/** Defines the messages between a `ProducerThread` and its worker thread. */
import { z } from "zod";

export const setupSchema = z.object({
  libraryPath: z.string(),
  home: z.string(),
  options: z.object({ endpoints: z.string(), requestTimeout: z.int().optional(), maxAttempts: z.int().optional() }),
});

export type Setup = z.infer<typeof setupSchema>;

export interface SendRequest {
  readonly value: number;
  readonly key: string;
  readonly bytes: number;
}

export type SendOutcome = { readonly value: number } & ({ readonly offset: number } | { readonly error: string });
