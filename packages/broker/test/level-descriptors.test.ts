import { expect } from "chai";
import { cleanups, scratchDirectory } from "../../../test/support/basics.js";
import { launch, ROOT } from "../../../test/support/processes.js";

/** It takes every descriptor before a read of a table that is not open, and before writes that need a new journal. */
const PROGRAM = `
import { closeSync, openSync } from "node:fs";
import { LevelStore } from "${ROOT}dist/broker/src/storage/indexes/level-store.js";
import { nodeDisk, Ballast } from "${ROOT}dist/commitlog/src/index.js";

const directory = process.argv[1];
const taken = [];
const takeAll = () => {
  try {
    for (;;) taken.push(openSync("/dev/null"));
  } catch {}
};
let shortages = 0;
const freeDescriptors = () => (shortages++, taken.splice(0).forEach((descriptor) => closeSync(descriptor)));
const ballast = new Ballast({ disk: nodeDisk, directory, bytes: 0, waitToRetry: async () => {}, freeDescriptors });
const keys = Array.from({ length: 12 }, (_, i) => Buffer.from([i]));
const put = (store, key) => store.write([[key, Buffer.alloc(1 << 20)]], false);

const first = await LevelStore.open(directory, ballast);
await put(first, keys[0]).finally(() => first.close());
await (await LevelStore.open(directory, ballast)).close();
const store = await LevelStore.open(directory, ballast);
takeAll();
await store.get([keys[0]]);
const inRead = shortages;
takeAll();
for (const key of keys.slice(1)) await put(store, key);
const found = (await store.get(keys)).filter(Boolean).length;
console.log(JSON.stringify({ inRead: inRead > 0, inWrites: shortages > inRead, found }));
`;

describe("the index with no descriptor free", () => {
  const defer = cleanups();

  it("has some freed, and then reads and writes with nothing lost", async () => {
    const node = [process.execPath, "--input-type=module", "-e", PROGRAM, scratchDirectory(defer)];
    const { stdout, stderr } = await launch(defer, "sh", ["-c", 'ulimit -n 256; exec "$0" "$@"', ...node]).done;
    expect(stdout, stderr).to.equal('{"inRead":true,"inWrites":true,"found":12}\n');
  });
});
