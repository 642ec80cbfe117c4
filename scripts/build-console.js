// Bundles the console's pages, with the licences of the libraries that go into them.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";

const LIBRARIES = ["preact", "uplot"];

export function buildConsole(root, outdir) {
  const web = join(root, "packages", "console", "web");
  const licences = LIBRARIES.map(
    (name) => `${name}\n\n${readFileSync(join(root, "node_modules", name, "LICENSE"), "utf8")}`,
  );
  buildSync({
    entryPoints: ["app.tsx", "app.css", "index.html", "icon.svg"].map((name) => join(web, name)),
    loader: { ".html": "copy", ".svg": "copy" },
    footer: { js: `/*\n${licences.join("\n")}*/` },
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2022",
    outdir,
  });
}
