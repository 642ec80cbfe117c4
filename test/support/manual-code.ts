/** Takes code out of the manual, so that the tests run exactly what a page shows. */
import { readFileSync } from "node:fs";

/** The JavaScript blocks of a page in docs/. */
export function codeBlocksOf(page) {
  const markdown = readFileSync(new URL(`../../docs/${page}`, import.meta.url), "utf8");
  return [...markdown.matchAll(/^```js\n(.*?)^```/gms)].map(([, block]) => block);
}

/** The function of this name that one of the page's blocks declares. */
export async function functionOf(page, name) {
  const source = codeBlocksOf(page).find((block) => block.includes(`function ${name}(`));
  return (await import(`data:text/javascript,${encodeURIComponent(`${source}\nexport default ${name};`)}`)).default;
}
