// Generates the protocol code and compiles every package into dist/. npm runs this when it installs from git,
// so it must not need pnpm.
import { spawnSync } from "node:child_process";
import {
  chmodSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { delimiter, dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { buildConsole } from "./build-console.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const dist = join(root, "dist");

function run(command, args, cwd) {
  const env = { ...process.env, PATH: join(root, "node_modules", ".bin") + delimiter + process.env.PATH };
  const { status, error } = spawnSync(command, args, {
    cwd,
    env,
    stdio: "inherit",
    shell: process.platform === "win32",
  });
  if (status === 0) return;
  console.error(`build: ${command} failed${error ? `: ${error.message}` : ""}`);
  process.exit(1);
}

/** Only the root package is published, so its inner packages must find each other by path. */
function linkInnerPackages(file) {
  const source = readFileSync(file, "utf8");
  const linked = source.replaceAll(/(["'])@ordomq\/([a-z-]+)\1/g, (_specifier, _quote, name) => {
    const path = relative(dirname(file), join(dist, name, "src", "index.js"));
    return JSON.stringify(path.replaceAll("\\", "/"));
  });
  if (linked !== source) writeFileSync(file, linked);
}

run("buf", ["generate"], join(root, "packages", "protocol"));
const rocketMqSchema = realpathSync(join(root, "node_modules", "rocketmq-client-nodejs", "proto"));
run("buf", ["generate", rocketMqSchema], join(root, "packages", "frontends"));
rmSync(dist, { recursive: true, force: true });
run("tsc", ["-p", "tsconfig.build.json"], root);
for (const name of readdirSync(join(dist, "packages"))) renameSync(join(dist, "packages", name), join(dist, name));
rmdirSync(join(dist, "packages"));
for (const file of readdirSync(dist, { recursive: true })) {
  if (/\.(js|ts)$/.test(file)) linkInnerPackages(join(dist, file));
}
buildConsole(root, join(dist, "console", "assets"));
chmodSync(join(dist, "cli", "src", "main.js"), 0o755);
