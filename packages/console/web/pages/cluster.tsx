/** The cluster page shows each broker group with its nodes, and offers to transfer leadership. */
import type { VNode } from "preact";
import type { BrokerGroupView, NodeView } from "../../src/api/cluster.js";
import { runAction, useView } from "../api.js";
import { Action } from "../components/form.js";
import { Await, Badge, Card, Empty, Title } from "../components/layout.js";
import { Table } from "../components/table.js";
import { bytes, count, NONE } from "../format.js";

const ROLES = {
  leader: ["good", "leader"],
  follower: ["plain", "follower"],
  readReplica: ["plain", "read replica"],
  candidate: ["warn", "candidate"],
  learner: ["warn", "learner"],
  unreachable: ["bad", "unreachable"],
} as const;

export function ClusterPage(): VNode {
  return (
    <>
      <Title text="Cluster" />
      <Await view={useView("cluster", {})}>
        {(groups) =>
          groups.length === 0 ? (
            <Empty>No broker has registered with the name servers.</Empty>
          ) : (
            groups.map((group) => <BrokerGroupCard key={group.brokerName} {...group} />)
          )
        }
      </Await>
    </>
  );
}

function BrokerGroupCard({ brokerName, clusterName, leaderId, term, writable, nodes }: BrokerGroupView): VNode {
  const down = nodes.filter(({ role }) => role === "unreachable").length;
  const aside = (
    <>
      <span class="faint">{clusterName}</span>
      <span class="actions" aria-live="polite">
        {!writable && <Badge tone="warn">Write-protected</Badge>}
        {down > 0 && (
          <Badge tone="warn">
            {down} of {nodes.length} unreachable
          </Badge>
        )}
        {leaderId === null ? (
          <Badge tone="bad">No leader</Badge>
        ) : (
          <Badge tone="good">
            Led by {leaderId} in term {term}
          </Badge>
        )}
      </span>
    </>
  );
  const transfer = ({ nodeId }: NodeView): VNode => (
    <Action
      label="Make leader"
      title={`Make ${nodeId} the leader of ${brokerName}?`}
      submit="Transfer leadership"
      run={async () =>
        `${(await runAction("transferLeader", { brokerName, nodeId })).leaderId} now leads ${brokerName}.`
      }
    >
      <p>Sends pause briefly while {leaderId} transfers leadership, and none is lost.</p>
    </Action>
  );
  return (
    <Card title={brokerName} aside={aside}>
      <Table
        rows={nodes}
        keyOf={({ nodeId }) => nodeId}
        empty="This broker group has no members."
        columns={[
          ["Node", ({ nodeId }) => <strong>{nodeId}</strong>],
          ["Role", ({ role }) => <Badge tone={ROLES[role][0]}>{ROLES[role][1]}</Badge>],
          ["Address", ({ address }) => address || NONE],
          ["Term", (node) => count(node.term), "number"],
          ["Committed", ({ commitIndex }) => count(commitIndex), "number"],
          ["Lag (entries)", ({ lag }) => count(lag), "number"],
          ["Log", ({ disk }) => (disk === null ? NONE : bytes(disk.logBytes)), "number"],
          ["Disk used", ({ nodeId, disk }) => (disk === null ? NONE : <Disk nodeId={nodeId} {...disk} />)],
          ["Version", ({ version }) => version ?? NONE],
          ["Actions", (node) => node.role === "follower" && leaderId !== null && transfer(node), "actions"],
        ]}
      />
    </Card>
  );
}

function Disk({ nodeId, usedPercent, full }: { nodeId: string; usedPercent: number; full: boolean }): VNode {
  return (
    <>
      <meter max={100} low={75} high={90} optimum={0} value={usedPercent} aria-label={`Disk of ${nodeId}`} />{" "}
      {usedPercent}% {full && <Badge tone="bad">full</Badge>}
    </>
  );
}
