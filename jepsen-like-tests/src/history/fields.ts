/** Defines the types of the fields that many events have. */
import { z } from "zod";

export const count = z.int().min(0);
export const text = z.string();
export const t = z.number().min(0).max(1e10);
export const place = { queue: count, offset: count };
export const outcome = z.enum(["done", "refused", "unknown"]);
