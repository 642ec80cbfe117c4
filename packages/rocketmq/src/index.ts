/** This package has RocketMQ's remoting protocol and its forms of a message. It knows nothing of a broker. */
export { encodeBody, parseBody } from "./body.js";
export { REQUEST, RESPONSE } from "./codes.js";
export {
  type Command,
  type Fields,
  FLAG,
  integerField,
  NO_BODY,
  RemotingError,
  type Reply,
  type Request,
  textField,
} from "./command.js";
export { type Channel, Connection, type RequestHandler } from "./connection.js";
export { isCompressed, plainBodyOf } from "./compression.js";
export { encodeExtensions, type Extensions, extensionsOf } from "./extensions.js";
export { decodeFrame, encodeFrame, FRAME_LIMITS, FrameReader } from "./frame.js";
export { mapOf, parseLenientBody } from "./lenient-body.js";
export { type IncomingMessage, recordIdOf, recordOf, SYS_FLAG } from "./message-record.js";
export { decodeProperties, encodeProperties } from "./properties.js";
export { sign, signaturesOf } from "./signature.js";
export { connectOverSocket, RequestBudget } from "./socket-connection.js";
export {
  decodeStoredMessages,
  encodeStoredMessage,
  type Host,
  offsetIdOf,
  type StoredMessage,
} from "./stored-message.js";
