/**
 * Maps each method of RocketMQ's MessagingService to its handler and its permissions. A failure goes into the status of
 * the answer, and the gRPC call itself succeeds.
 */
import type { handleUnaryCall, ServerWritableStream } from "@grpc/grpc-js";
import type { Permission } from "@ordomq/auth";
import { ackMessage, changeInvisibleDuration, forwardToDeadLetters } from "./acks.js";
import type { Clock } from "@ordomq/runtime";
import type { Call, Caller } from "./caller.js";
import type { GatewayContext } from "./context.js";
import {
  anyAccount,
  consumes,
  type RequiredPermissions,
  sendsMessages,
  sendsSettings,
  sendsToTopic,
  usesTopic,
} from "./permissions.js";
import { receiveMessage } from "./receiving.js";
import { queryAssignment, queryRoute, routeToTelemetry } from "./routes.js";
import { endTransaction, recallMessage } from "./scheduled-messages.js";
import {
  Code,
  type GetOffsetResponse,
  type MessagingServiceServer,
  type QueryOffsetResponse,
  type ReceiveMessageRequest,
  type ReceiveMessageResponse,
  type Status,
  type SyncLiteSubscriptionResponse,
  type UpdateOffsetResponse,
} from "./schema.js";
import { failedEntries, sendMessage } from "./sending.js";
import { isUnauthenticatedNodeJsClient } from "./signature.js";
import { OK, StatusError } from "./status.js";
import { serveTelemetry } from "./telemetry.js";
import { fromMs } from "./time.js";

const NO_MESSAGE: Status = { code: Code.MESSAGE_NOT_FOUND, message: "no new message" };

export interface CallHost {
  /** Authenticates and authorizes the call. Throws if it must not be served. */
  admit(call: Call, permissions: (caller: Caller) => Permission[]): readonly [GatewayContext, Caller];
  /** Admits the call, and counts it while `work` runs. */
  serve<T>(
    call: Call,
    permissions: (caller: Caller) => Permission[],
    work: (context: GatewayContext, caller: Caller) => Promise<T> | T,
  ): Promise<T>;
  toStatus(error: unknown, call: Call): Status;
}

export function messagingService(clock: Clock, host: CallHost): MessagingServiceServer {
  /** `failureFields` gives the fields, beside the status, of the answer to a call that failed. */
  const unary =
    <Request, Reply extends { status: Status | undefined }>(
      permissions: RequiredPermissions<NoInfer<Request>>,
      handle: (context: GatewayContext, caller: Caller, request: Request) => Promise<Reply> | Reply,
      failureFields: (request: Request, status: Status) => NoInfer<Omit<Reply, "status">>,
    ): handleUnaryCall<Request, Omit<Reply, "status"> & { status: Status | undefined }> =>
    (call, reply): void =>
      void host
        .serve(
          call,
          (caller) => permissions(caller, call.request),
          (context, caller) => handle(context, caller, call.request),
        )
        .catch((error: unknown) => {
          const status = host.toStatus(error, call);
          return { ...failureFields(call.request, status), status };
        })
        .then((answer) => reply(null, answer));

  const receive = async (call: ServerWritableStream<ReceiveMessageRequest, ReceiveMessageResponse>): Promise<void> => {
    try {
      const { group, messageQueue } = call.request;
      const permissions = (caller: Caller): Permission[] => consumes(caller, { group, topic: messageQueue?.topic });
      const messages = await host.serve(call, permissions, (context, caller) =>
        receiveMessage(context, caller, call.request),
      );
      call.write({ content: { $case: "status", value: messages.length > 0 ? OK : NO_MESSAGE } });
      for (const value of messages) call.write({ content: { $case: "message", value } });
      call.write({ content: { $case: "deliveryTimestamp", value: fromMs(clock.wallNow()) } });
    } catch (error) {
      call.write({ content: { $case: "status", value: host.toStatus(error, call) } });
    }
    call.end();
  };

  return {
    queryRoute: (call, reply): void =>
      void host
        .serve(
          call,
          (caller) => usesTopic(caller, call.request),
          (context, caller) => queryRoute(context, caller, call.request),
        )
        .catch((error: unknown) =>
          isUnauthenticatedNodeJsClient(error, call)
            ? routeToTelemetry(call.request)
            : { messageQueues: [], status: host.toStatus(error, call) },
        )
        .then((answer) => reply(null, answer)),
    queryAssignment: unary(consumes, queryAssignment, () => ({ assignments: [] })),
    heartbeat: unary(anyAccount, () => ({ status: OK }), nothing),
    notifyClientTermination: unary(
      anyAccount,
      ({ clients }, caller) => {
        clients.of(caller).terminate();
        return { status: OK };
      },
      nothing,
    ),
    telemetry: (call): void =>
      serveTelemetry(
        call,
        (settings) => host.admit(call, (caller) => (settings === null ? [] : sendsSettings(caller, settings))),
        (error) => host.toStatus(error, call),
      ),
    sendMessage: unary(sendsMessages, sendMessage, (request, status) => ({ entries: failedEntries(request, status) })),
    endTransaction: unary(sendsToTopic, endTransaction, nothing),
    recallMessage: unary(sendsToTopic, recallMessage, () => ({ messageId: "" })),
    receiveMessage: (call): void => void receive(call),
    ackMessage: unary(consumes, ackMessage, () => ({ entries: [] })),
    // The Java client takes the handle of the answer even if the call has failed.
    changeInvisibleDuration: unary(consumes, changeInvisibleDuration, ({ receiptHandle }) => ({ receiptHandle })),
    forwardMessageToDeadLetterQueue: unary(consumes, forwardToDeadLetters, nothing),
    pullMessage: (call): void =>
      void host
        .serve(call, () => [], notImplemented)
        .catch((error: unknown) => call.write({ content: { $case: "status", value: host.toStatus(error, call) } }))
        .then(() => call.end()),
    updateOffset: unary<unknown, UpdateOffsetResponse>(anyAccount, notImplemented, nothing),
    getOffset: unary<unknown, GetOffsetResponse>(anyAccount, notImplemented, () => ({ offset: 0 })),
    queryOffset: unary<unknown, QueryOffsetResponse>(anyAccount, notImplemented, () => ({ offset: 0 })),
    syncLiteSubscription: unary<unknown, SyncLiteSubscriptionResponse>(anyAccount, notImplemented, nothing),
  };
}

function nothing(): object {
  return {};
}

function notImplemented(): never {
  throw new StatusError(Code.NOT_IMPLEMENTED, "OrdoMQ does not serve RocketMQ's pull consumers or lite topics");
}
