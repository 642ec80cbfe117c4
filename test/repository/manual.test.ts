/** Checks the links of the manual, and that the README lists every page. */
import { existsSync, readdirSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { expect } from "chai";
import { ROOT } from "../support/processes.js";
import { filesIn, read } from "../support/repository.js";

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
