/** This module detects the protocol of a new connection from its first bytes. */
import type { Socket } from "node:net";

const SNIFF_BYTES = 8;
const TLS_HANDSHAKE = 0x16;

export type DetectedProtocol = "tls" | "remoting" | "other";

/** Reports the protocol, and puts the bytes back so that the protocol's server can read them. */
export function sniffProtocol(socket: Socket, onDetected: (detected: DetectedProtocol) => void): void {
  const onReadable = (): void => {
    const head: unknown = socket.read(SNIFF_BYTES);
    if (!Buffer.isBuffer(head)) return;
    socket.off("readable", onReadable);
    if (head.length < SNIFF_BYTES) return void socket.destroy();
    socket.unshift(head);
    onDetected(detectProtocol(head));
  };
  socket.on("readable", onReadable);
}

/**
 * A RocketMQ 4 frame starts with its length (u32), its header's encoding (u8, 0 or 1) and the header's length (u24).
 */
function detectProtocol(head: Buffer): DetectedProtocol {
  if (head[0] === TLS_HANDSHAKE) return "tls";
  const [frameBytes, encoding, headerBytes] = [head.readUInt32BE(0), head.readUInt8(4), head.readUIntBE(5, 3)];
  return encoding <= 1 && headerBytes > 0 && headerBytes + 4 <= frameBytes ? "remoting" : "other";
}
