import type { Socket } from "node:net";

const ENOUGH_BYTES = 8;
const TLS_HANDSHAKE = 0x16;

export type Speech = "tls" | "remoting" | "other";

/** Tells what a new connection speaks, and leaves its bytes to be read. */
export function sniff(socket: Socket, onKnown: (speech: Speech) => void): void {
  const look = (): void => {
    const head: unknown = socket.read(ENOUGH_BYTES);
    if (!Buffer.isBuffer(head)) return;
    socket.off("readable", look);
    if (head.length < ENOUGH_BYTES) return void socket.destroy();
    socket.unshift(head);
    onKnown(speechOf(head));
  };
  socket.on("readable", look);
}

/** A frame of RocketMQ 4 begins with its length (u32), its header's encoding (u8, 0 or 1) and that header's length (u24). */
function speechOf(head: Buffer): Speech {
  if (head[0] === TLS_HANDSHAKE) return "tls";
  const [frameBytes, encoding, headerBytes] = [head.readUInt32BE(0), head.readUInt8(4), head.readUIntBE(5, 3)];
  return frameBytes <= 2 ** 24 && encoding <= 1 && headerBytes > 0 && headerBytes + 4 <= frameBytes
    ? "remoting"
    : "other";
}
