/** This module formats numbers, sizes and times for the pages. */

export const NONE = "–";

export function count(value: number | null): string {
  return value === null ? NONE : value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
}

export function pluralize(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** Returns "" unless the consumer group is in broadcasting mode. */
export function atInstance({ instance }: { readonly instance: string }): string {
  return instance && ` at instance ${instance}`;
}

export function bytes(value: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${count(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function size(value: number, isExact: boolean): string {
  return `${isExact ? "" : "about "}${bytes(value)}`;
}

/** Formats a time in the browser's zone, in the form that a `datetime-local` input takes. */
export function localTime(ms: number): string {
  const shifted = new Date(ms - new Date(ms).getTimezoneOffset() * 60_000);
  return Number.isNaN(shifted.getTime()) ? NONE : shifted.toISOString().slice(0, -5);
}

export function time(ms: number | null): string {
  return ms === null ? NONE : localTime(ms).replace("T", " ");
}
