/**
 * This module routes between pages. The route lives in the URL fragment, so that a page can be bookmarked and a proxy
 * can mount the console under any path.
 */
import { useEffect, useState } from "preact/hooks";
import { queryOf } from "./api.js";

export type PageName = "cluster" | "topics" | "topic" | "groups" | "group" | "messages" | "message" | "dead-letters";
export type Query = Readonly<Record<string, string | undefined>>;

export interface PageProps {
  readonly query: Query;
}

export function hrefOf(page: PageName, query: object = {}): string {
  return `#/${page}?${queryOf(query)}`.replace(/\?$/, "");
}

export function navigate(page: PageName, query: object = {}): void {
  location.hash = hrefOf(page, query);
}

export function useRoute(): { page: string; query: Query } {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    addEventListener("hashchange", follow);
    return (): void => removeEventListener("hashchange", follow);
  }, []);
  return parseRoute(hash);
}

/** Parses a URL fragment, as `hrefOf` writes it. An empty fragment means the cluster page. */
export function parseRoute(hash: string): { page: string; query: Query } {
  const [, page = "", query] = /^#?\/?([^?]*)\??(.*)$/.exec(hash) ?? [];
  return { page: page || "cluster", query: Object.fromEntries(new URLSearchParams(query)) };
}
