/** Holds the imports to the layers of docs/architecture.md. */
import { existsSync, readdirSync } from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";
import { expect } from "chai";
import { ROOT } from "../support/processes.js";
import { filesIn, read } from "../support/repository.js";

/** What a file imports or exports from, types included. */
const specifiersIn = (file) => [...read(file).matchAll(/(?:from |import ?\(?)"([^"]+)"/g)].map(([, name]) => name);
const withoutExtension = (path) => path.replace(/\.(js|tsx?)$/, "");

/** Returns one cycle among these [from, to] pairs, or null. */
function cycleIn(edges) {
  const finished = new Set();
  const visit = (node, path) => {
    if (path.includes(node)) return [...path.slice(path.indexOf(node)), node];
    if (finished.has(node)) return null;
    for (const [from, to] of edges) {
      const cycle = from === node && visit(to, [...path, node]);
      if (cycle) return cycle;
    }
    finished.add(node);
    return null;
  };
  return edges.map(([from]) => visit(from, [])).find(Boolean) ?? null;
}

/**
 * Lifts an import to the two siblings, files or folders, that it runs between. Any cycle of files shows among those.
 */
function betweenSiblings([from, to]) {
  const [a, b] = [from.split(sep), to.split(sep)];
  const depth = a.findIndex((part, i) => part !== b[i]) + 1;
  return [a.slice(0, depth).join(sep), b.slice(0, depth).join(sep)];
}

describe("the check for cycles", () => {
  it("finds one between folders, though no file is in a cycle", () => {
    const imports = [
      [join("a", "one"), join("b", "one")],
      [join("b", "two"), join("a", "two")],
    ];
    expect(cycleIn(imports)).to.equal(null);
    expect(cycleIn(imports.map(betweenSiblings))).to.deep.equal(["a", "b", "a"]);
  });
});

describe("the imports", () => {
  /** The manual's table of packages, from the top layer down: each name, with those that it may import. */
  const table = new Map(
    [...read("docs/architecture.md").matchAll(/^\| `([a-z-]+)` +\|[^|]*\|([^|]*)\|$/gm)].map(([, name, imports]) => [
      name,
      imports.match(/(?<=`)[a-z-]+(?=`)/g) ?? [],
    ]),
  );
  const names = [...readdirSync(join(ROOT, "packages")), "jepsen-like-tests"];
  const folderOf = (name) => (existsSync(join(ROOT, name, "src")) ? name : `packages/${name}`);

  it("of every package are in the manual, and point only down its table", () => {
    const rows = [...table.keys()];
    expect(rows).to.have.members(names);
    for (const [name, imports] of table) expect(rows.slice(rows.indexOf(name) + 1), name).to.include.members(imports);
  });

  for (const name of names) {
    const folder = folderOf(name);
    const files = filesIn(`${folder}/src`, /\.ts$/).filter((file) => !file.includes(`${sep}generated${sep}`));

    it(`of ${name} are what the manual and its package.json say, and none goes round a package's entry`, () => {
      const specifiers = files.flatMap(specifiersIn);
      const used = [...new Set(specifiers.filter((each) => each.startsWith("@ordomq/")))];
      expect(used).to.have.members(table.get(name).map((each) => `@ordomq/${each}`));
      expect(used).to.have.members(Object.keys(JSON.parse(read(`${folder}/package.json`)).dependencies ?? {}));
      for (const [, target] of localImportsOf(files)) expect(target).to.contain(join(folder, "src", sep));
    });

    it(`of ${name} form no cycle between files or folders`, () => {
      expect(cycleIn(localImportsOf(files).map(betweenSiblings))).to.equal(null);
    });
  }

  it("of the console's pages form no cycle, and take only types from its server", () => {
    const files = filesIn("packages/console/web", /\.tsx?$/);
    expect(cycleIn(localImportsOf(files).map(betweenSiblings))).to.equal(null);
    const lines = files.flatMap((file) => read(file).match(/^import [^;]*"(\.\.\/)+src\/.*$/gm) ?? []);
    expect(lines).not.to.have.length(0);
    expect(lines.filter((line) => !line.startsWith("import type "))).to.deep.equal([]);
  });
});

function localImportsOf(files) {
  return files.flatMap((file) =>
    specifiersIn(file)
      .filter((specifier) => specifier.startsWith("."))
      .map((specifier) =>
        [file, resolve(dirname(file), specifier)].map((path) => withoutExtension(relative(ROOT, path))),
      ),
  );
}
