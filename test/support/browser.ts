/** Starts the console and a headless Chromium for the browser tests. */
import { join } from "node:path";
import { chromium } from "playwright-core";
import { until } from "./basics.js";
import { launchOrdo } from "./processes.js";
import { needs } from "./tools.js";

const QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

export async function openBrowser(context, defer) {
  const executablePath = needs(context, "chromium", "chromium-browser", "google-chrome");
  const browser = await chromium.launch({ executablePath, args: QUIET });
  defer(() => browser.close());
  return browser;
}

export async function startConsole(defer, args) {
  const run = launchOrdo(defer, ["console", "--port", "0", ...args]);
  const [url] = await until(
    "the console listens",
    () => /https?:\S+\//.exec(run.stdout) ?? (run.stderr && Promise.reject(new Error(run.stderr))),
  );
  return { url, run };
}

/** A tab that fails its test on a script error, an alert, or anything that the page's own policy refuses. */
export async function openPage(browser, defer, url) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
  const faults = [];
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a script showed ${dialog.message()}`));
  page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
  defer(async () => {
    await page.close();
    if (faults.length > 0) throw new Error(faults.join("\n"));
  });
  await page.goto(url);
  const button = (name, within = page) => within.getByRole("button", { name, exact: true });
  return Object.assign(page, {
    button,
    follow: (name) => page.getByRole("link", { name, exact: true }).first().click(),
    sees: (text) => page.getByText(text).first().waitFor(),
    row: (...texts) => texts.reduce((rows, hasText) => rows.filter({ hasText }), page.getByRole("row")).first(),
    field: (label) => page.getByLabel(label).first(),
    confirm: (name) => button(name, page.getByRole("dialog")).click(),
    /** `SCREENSHOTS=folder` keeps a picture of each page. */
    picture: async (name) =>
      process.env.SCREENSHOTS &&
      page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true }),
  });
}
