/** Tests what becomes of the archives that a leader has written and never committed, in virtual time. */
import { StageArchivesRequest } from "@ordomq/protocol";
import { archivePathsOf, setUpArchiving } from "../support/archives.js";

describe("a deposed leader", () => {
  it("deletes its uncommitted archives, though its successor never writes one", async () => {
    const { cluster, fill } = await setUpArchiving({ retentionMs: "forever" });
    const leader = await cluster.leader();
    for (const follower of cluster.others(leader)) {
      follower.kill();
      follower.settings.fileReservedTime = 72;
      await cluster.run(follower.start());
      await cluster.pass(1000);
    }
    cluster.tamper(({ codec }) => (codec === StageArchivesRequest ? [] : null));
    await fill(100);
    await cluster.until("it has written an archive", () =>
      archivePathsOf(leader).some((path) => path.endsWith(".index")),
    );
    for (const follower of cluster.others(leader)) cluster.partition(leader.name, follower.name);
    await cluster.until("another leads", () => cluster.others(leader).some(({ status }) => status.serving));
    cluster.heal();
    await cluster.until("the archive is gone", () => archivePathsOf(leader).length === 0);
  });
});
