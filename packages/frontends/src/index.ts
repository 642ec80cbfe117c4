/** The wire protocols that a broker serves. Each folder translates one of them into calls of `BrokerApi`. */
export { serveNativeGrpc } from "./native-grpc/serve.js";
export { Gateway } from "./rocketmq-grpc/gateway.js";
