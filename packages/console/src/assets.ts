/** This module loads the static files that the build bundles from web/. */
import { readFile } from "node:fs/promises";

const TYPES = {
  "index.html": "text/html",
  "app.js": "text/javascript",
  "app.css": "text/css",
  "icon.svg": "image/svg+xml",
} as const;

export interface Asset {
  readonly path: string;
  readonly type: string;
  readonly text: string;
}

export function readAssets(): Promise<Asset[]> {
  return Promise.all(
    Object.entries(TYPES).map(async ([name, type]) => ({
      path: name === "index.html" ? "/" : `/${name}`,
      type: `${type}; charset=utf-8`,
      text: await readFile(new URL(`../assets/${name}`, import.meta.url), "utf8"),
    })),
  );
}
