/** The wire protocols that a broker serves. Each folder translates one of them into calls of `BrokerApi`. */
export { serveNativeGrpc } from "./native-grpc/serve.js";
export { Gateway } from "./rocketmq-grpc/gateway.js";
export { Resolver } from "./rocketmq-grpc/resolver.js";
export type { DrainingServer } from "./rocketmq-remoting/broker/draining-server.js";
export { brokerRemoting } from "./rocketmq-remoting/broker/front-end.js";
export { ClientRelay } from "./rocketmq-remoting/broker/relay/client-relay.js";
export { nameServerRemoting } from "./rocketmq-remoting/name-server/front-end.js";
export type { RemotingServer } from "./rocketmq-remoting/remoting-server.js";
export { serveRemoting } from "./rocketmq-remoting/serve-port.js";
