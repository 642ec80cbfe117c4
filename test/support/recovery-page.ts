/** Loads the code blocks of docs/recovery.md as one module, so that the tests run exactly what the page shows. */
import { readFileSync } from "node:fs";

const MARKDOWN = readFileSync(new URL("../../docs/recovery.md", import.meta.url), "utf8");

export const SOURCE = [...MARKDOWN.matchAll(/^```js\n(.*?)^```/gms)].map(([, block]) => block).join("\n");
export const FUNCTIONS = SOURCE.match(/(?<=^(?:async )?function )\w+/gm);

/** The page's functions, by name. */
export const page = await import(`data:text/javascript,${encodeURIComponent(`${SOURCE}\nexport { ${FUNCTIONS} };`)}`);
