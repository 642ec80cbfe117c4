import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { expect } from "chai";
import { ROOT } from "./support/processes.js";

const read = (path) => readFileSync(resolve(ROOT, path), "utf8");
const filesIn = (folder, pattern) =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: "utf8" }).flatMap((name) =>
    pattern.test(name) ? join(ROOT, folder, name) : [],
  );

describe("the imports", () => {
  /** The manual's table of packages, in its order: each name, with those that it may import. */
  const table = new Map(
    [
      ...read("docs/architecture.md")
        .split("\n## ")[0]
        .matchAll(/^\| `([a-z-]+)` +\|.*\|(.*)\|$/gm),
    ].map(([, name, imports]) => [name, imports.match(/(?<=`)[a-z-]+(?=`)/g) ?? []]),
  );
  const folderOf = (name) => (existsSync(join(ROOT, name, "src")) ? name : `packages/${name}`);

  it("of every package are in the manual, and point only up its table", () => {
    const names = [...table.keys()];
    expect(names).to.have.members([...readdirSync(join(ROOT, "packages")), "jepsen-like-tests"]);
    for (const [name, imports] of table) expect(names.slice(0, names.indexOf(name)), name).to.include.members(imports);
  });

  for (const [name, allowed] of table) {
    it(`of ${name} are what the manual says, and none goes round a package's entry`, () => {
      const [folder, used] = [folderOf(name), new Set()];
      for (const file of filesIn(`${folder}/src`, /\.ts$/)) {
        for (const [, specifier] of read(file).matchAll(/(?:from |import\(?)"([^"]+)"/g)) {
          if (specifier.startsWith("@ordomq/")) used.add(specifier.slice("@ordomq/".length));
          else if (specifier.startsWith("."))
            expect(relative(join(ROOT, folder, "src"), resolve(dirname(file), specifier)), file).not.to.match(/^\.\./);
        }
      }
      expect([...used]).to.have.members(allowed);
    });
  }

  it("of the console's pages take only types from its server", () => {
    const lines = filesIn("packages/console/web", /\.tsx?$/).flatMap(
      (file) => read(file).match(/^.*"(\.\.\/)+src\/.*$/gm) ?? [],
    );
    expect(lines).not.to.have.length(0);
    expect(lines.filter((line) => !line.startsWith("import type "))).to.deep.equal([]);
  });
});

describe("the manual", () => {
  const pages = [join(ROOT, "README.md"), join(ROOT, "CONTRIBUTING.md"), ...filesIn("docs", /\.md$/)];
  const anchorsOf = (page) =>
    [...read(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replaceAll(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );

  it("has no link that leads nowhere", () => {
    const links = pages.flatMap((page) =>
      [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([link, path, anchor]) => ({
        page,
        link,
        anchor,
        target: path ? resolve(dirname(page), path) : page,
      })),
    );
    expect(links).to.have.length.above(100);
    const broken = links.filter(
      ({ target, anchor }) => !existsSync(target) || (anchor !== "" && !anchorsOf(target).includes(anchor)),
    );
    expect(broken.map(({ page, link }) => `${relative(ROOT, page)}: ${link}`)).to.deep.equal([]);
  });

  it("has every page in the README's table", () => {
    expect(
      readdirSync(join(ROOT, "docs")).filter(
        (name) => name.endsWith(".md") && !read("README.md").includes(`(docs/${name}) `),
      ),
    ).to.deep.equal([]);
  });
});
