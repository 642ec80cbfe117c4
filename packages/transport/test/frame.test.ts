import { BrokerDefinition, ProduceReply, ProduceRequest } from "@ordomq/protocol";
import { expect } from "chai";
import { cleanups, until } from "../../../test/support/basics.js";
import { frameOf } from "../src/grpc/frame.js";
import { GrpcNetwork, GrpcServer } from "../src/index.js";

const { produce } = BrokerDefinition.methods;

function replyWith(record) {
  const checks = [{ id: 1, topic: "orders", queueId: 0, attempt: 1, record }];
  return { ...ProduceReply.decode(new Uint8Array()), checks, pong: true };
}

describe("a stream's replies", () => {
  const defer = cleanups();

  async function connect() {
    const server = new GrpcServer({ warn() {}, error() {} });
    defer(() => server.close());
    const [accepted, received] = [[], []];
    server.stream(produce, (stream) => (accepted.push(stream), { onMessage() {}, onClose() {} }));
    const address = `127.0.0.1:${await server.listen({ host: "127.0.0.1", port: 0 }, "listenPort")}`;
    const network = new GrpcNetwork();
    defer(() => network.close());
    const client = network.open(address, produce, {
      onMessage: (reply) => received.push(reply),
      onClose: (error) => received.push(error),
    });
    client.send(ProduceRequest.decode(new Uint8Array()));
    return { received, stream: await until("the stream is accepted", () => accepted[0]) };
  }

  it("copy short chunks and small parts of a large buffer, and no other chunk", () => {
    const [short, whole] = [Buffer.from("ab"), Buffer.alloc(100_000, 1)];
    const chunks = [short, whole, short, whole.subarray(0, 10_000)];
    const buffers = frameOf(chunks);
    expect(buffers.map(({ buffer }) => buffer === whole.buffer)).to.deep.equal([false, true, false]);
    expect(Buffer.concat(buffers).equals(Buffer.concat([Buffer.from([0, 0, 1, 0xad, 0xb4]), ...chunks]))).to.equal(
      true,
    );
  });

  it("arrive whole and in order, whatever their size, and before the end of the stream", async () => {
    const { stream, received } = await connect();
    const records = [1, 100_000, 600, 2_000_000, 1].map((bytes, i) => Buffer.alloc(bytes, i));
    for (const record of records) stream.send(replyWith(record));
    stream.close();
    await until("the stream has ended", () => received.at(-1) === null);
    expect(records.map((record, i) => record.equals(received[i].checks[0].record))).not.to.include(false);
  });

  it("are reported as sent in order, each once it has been written", async () => {
    const { stream } = await connect();
    const sent = [];
    for (const name of ["none", "first", "second"]) {
      if (name !== "none") stream.send(replyWith(Buffer.alloc(100_000)));
      stream.whenSent(() => sent.push(name));
    }
    expect(sent).to.deep.equal(["none"]);
    await until("all are sent", () => sent.length === 3);
    expect(sent).to.deep.equal(["none", "first", "second"]);
  });

  it("end the stream with an error if one cannot be encoded", async () => {
    const { stream, received } = await connect();
    for (const record of [Buffer.alloc(1), undefined]) stream.send(replyWith(record));
    expect((await until("the stream has ended", () => received.find(({ code }) => code))).message).to.contain(
      "serializing",
    );
  });
});
