import { OrdoError } from "@ordomq/protocol";
import { expect } from "chai";
import { consumePolicy, sendPolicy } from "../src/rocketmq-grpc/backoff.js";
import { formatHandle, isRenewable, parseHandle } from "../src/rocketmq-grpc/receipt-handle.js";
import { Code } from "../src/rocketmq-grpc/schema.js";
import { isExpected, OK, overallStatus, StatusError, statusOf } from "../src/rocketmq-grpc/status.js";
import { toMs } from "../src/rocketmq-grpc/time.js";
import { callerOf, virtualTime } from "./support.js";

describe("a receipt handle", () => {
  it("keeps its format, which other nodes and releases read", () => {
    const handle = { brokerName: "shop:east", receiptId: "rAb-_", message: { queueId: 4095, offset: 2 ** 40 } };
    expect(formatHandle(handle)).to.equal("1:4095:1099511627776:rAb-_:shop:east");
    expect(parseHandle(formatHandle(handle))).to.deep.equal(handle);
    expect([handle, { ...handle, receiptId: "fAb" }].map(isRenewable)).to.deep.equal([true, false]);
  });

  it("is refused if it is malformed", () => {
    for (const text of ["", "2:0:0:r:shop", "1:0:-1:r:shop", "1:0:0::shop", "1:0:0:r:", `1:0:${"9".repeat(16)}:r:shop`])
      expect(() => parseHandle(text), text)
        .to.throw(StatusError)
        .with.property("code", Code.INVALID_RECEIPT_HANDLE);
  });
});

describe("a status", () => {
  it("has the code on which the clients retry or wait, and the error's message", () => {
    const codes = {
      DEADLINE_EXCEEDED: 50_002,
      CLOSED: 50_002,
      BUFFER_FULL: 42_900,
      DISK_FULL: 40_300,
      INTERNAL: 50_001,
    };
    for (const [name, code] of Object.entries(codes))
      expect(statusOf(new OrdoError(name, "why")), name).to.deep.equal({ code, message: "why" });
    const bug = new TypeError("a bug");
    expect([statusOf(bug).code, isExpected(bug)]).to.deep.equal([Code.INTERNAL_SERVER_ERROR, false]);
  });

  it("of a call is that of its entries, if they agree", () => {
    const refused = { code: Code.FORBIDDEN, message: "no" };
    const codeOf = (...statuses) => overallStatus(statuses.map((status) => ({ status }))).code;
    const expected = [Code.OK, Code.FORBIDDEN, Code.MULTIPLE_RESULTS];
    expect([codeOf(OK, OK), codeOf(refused, refused), codeOf(OK, refused)]).to.deep.equal(expected);
  });
});

describe("a retry policy", () => {
  const clientOf = (language) => ({ language, dialect: language === "HTTP" ? "node" : "standard" });

  it("is a list of delays only for the producer of C++", () => {
    const forms = ["JAVA", "HTTP", "CPP"].map((language) => sendPolicy(clientOf(language)).strategy.$case);
    expect(forms).to.deep.equal(["exponentialBackoff", "exponentialBackoff", "customizedBackoff"]);
  });

  it("has whole seconds for Python's consumer, and for Node's a curve whose seconds are milliseconds", () => {
    const valueFor = (language) => consumePolicy(clientOf(language), 16, [500, 1000, 2000]).strategy.value;
    expect(valueFor("JAVA").next.map(toMs)).to.deep.equal([500, 1000, 2000]);
    expect(valueFor("PYTHON").next.map(toMs)).to.deep.equal([1000, 1000, 2000]);
    const { initial, max, multiplier } = valueFor("HTTP");
    expect([initial.seconds, max.seconds, multiplier]).to.deep.equal([500, 2000, 2]);
  });

  it("counts the first attempt, and fits 32 bits", () => {
    const attempts = [16, 2 ** 31].map((retries) => consumePolicy(clientOf("JAVA"), retries, [1]).maxAttempts);
    expect(attempts).to.deep.equal([17, 2 ** 31 - 1]);
  });
});

describe("a call's deadline", () => {
  it("leaves time for the answer to travel, and is at most two minutes away", async () => {
    const { clock, pass } = virtualTime();
    const callers = [3000, Infinity].map((ms) => callerOf(clock, {}, ms));
    await pass(1000);
    expect(callers.map(({ remainingMs }) => remainingMs)).to.deep.equal([1800, 119_000]);
  });
});
