import { expect } from "chai";
import { countAnomalies, DeliveryAudit } from "../src/demo/audit.js";

const events = ["a0", "b0", "a1"].map((body) => ({ orderKey: body[0], body: Buffer.from(body) }));

/** Each delivery is [position, offset, body?]. */
function findingsOf(...deliveries) {
  const audit = new DeliveryAudit(events);
  for (const position of events.keys()) audit.acknowledged(position);
  for (const [position, offset, body = events[position].body] of deliveries) {
    audit.received(position, { orderKey: events[position].orderKey, body, queueId: 0, offset });
  }
  return audit.result;
}

describe("the demo's audit", () => {
  it("passes keys that interleave, and a redelivery", () => {
    const findings = findingsOf([1, 0], [0, 1], [2, 2], [0, 1]);
    expect(findings).to.include({ sent: 3, received: 3, redelivered: 1 });
    expect(countAnomalies(findings)).to.equal(0);
  });

  for (const [fault, deliveries] of Object.entries({
    lost: [
      [0, 0],
      [2, 2],
    ],
    duplicated: [
      [0, 0],
      [1, 1],
      [2, 2],
      [2, 3],
    ],
    outOfOrder: [
      [2, 0],
      [1, 1],
      [0, 2],
    ],
    altered: [
      [0, 0],
      [1, 1, Buffer.from("other")],
      [2, 2],
    ],
  })) {
    it(`finds a message that is ${fault}`, () => {
      const findings = findingsOf(...deliveries);
      expect([findings[fault], countAnomalies(findings)]).to.deep.equal([1, 1]);
    });
  }
});
