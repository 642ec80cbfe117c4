/**
 * This module is the pages' client for the console's API. It takes its types from the server's `VIEWS` and `ACTIONS`.
 */
import { useEffect, useState } from "preact/hooks";
import type { ACTIONS } from "../src/api/actions.js";
import type { VIEWS } from "../src/api/views.js";

type Calls = typeof VIEWS & typeof ACTIONS;
export type Input<Name extends keyof Calls> = NonNullable<Calls[Name]["input"]>;
export type Output<Name extends keyof Calls> = Awaited<ReturnType<Calls[Name]["run"]>>;

const TOKEN_STORAGE_KEY = "ordomq.token";
const POLL_INTERVAL_MS = 1000;
const VIEW_TIMEOUT_MS = 20_000;

/** "session" fires when the user changes, "denied" when the user must sign in, and "change" after each action. */
export const events = new EventTarget();

export class ApiError extends Error {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.code = code;
  }
}

export function toApiError(error: unknown): ApiError {
  return error instanceof ApiError ? error : new ApiError("INTERNAL", String(error));
}

async function request<T>(path: string, init: RequestInit): Promise<T> {
  const token = localStorage.getItem(TOKEN_STORAGE_KEY);
  const headers = {
    "content-type": "application/json",
    ...(token === null ? {} : { authorization: `Bearer ${token}` }),
  };
  let response: Response;
  let body: T & { code?: string; message?: string; detail?: string; outcome?: string };
  try {
    response = await fetch(`api/${path}`, { ...init, headers });
    // oxlint-disable-next-line typescript/no-unsafe-assignment -- The server is built from the same types.
    body = await response.json();
  } catch {
    const uncertainty = init.method === "POST" ? " The change may have been made." : "";
    throw new ApiError("OFFLINE", `The console's server does not answer.${uncertainty}`);
  }
  if (response.ok) return body;
  if (response.status === 401 && path !== "signIn") events.dispatchEvent(new Event("denied"));
  const uncertainty = body.outcome === "unknown" ? ". The change may have been made" : "";
  // The prefix names an SDK call and option, which mean nothing to a user of the console.
  const message = (body.detail ?? body.message ?? "").replace(/^bad options for \w+: (\w+: (?=a ))?/, "");
  throw new ApiError(body.code ?? "INTERNAL", `${message}${uncertainty}.`);
}

function post<T>(path: string, input: object): Promise<T> {
  return request(path, { method: "POST", body: JSON.stringify(input) });
}

export function runAction<Name extends keyof typeof ACTIONS>(name: Name, input: Input<Name>): Promise<Output<Name>> {
  return post<Output<Name>>(name, input).finally(() => events.dispatchEvent(new Event("change")));
}

export async function signIn(accessKey: string, secretKey: string): Promise<void> {
  localStorage.setItem(TOKEN_STORAGE_KEY, (await post<{ token: string }>("signIn", { accessKey, secretKey })).token);
  events.dispatchEvent(new Event("session"));
}

export async function signOut(): Promise<void> {
  await post("signOut", {}).catch(() => {});
  localStorage.removeItem(TOKEN_STORAGE_KEY);
  events.dispatchEvent(new Event("session"));
}

export function queryOf(input: object): string {
  const entries = Object.entries(input).flatMap(([key, value]) => (value === undefined ? [] : [[key, String(value)]]));
  return new URLSearchParams(entries).toString();
}

/** After a failure, `data` keeps the last value that was loaded. */
export interface Loaded<T> {
  readonly data?: T | undefined;
  readonly failure?: ApiError | undefined;
}

/**
 * Loads a view. A live view is polled while the tab is visible. Any other view is retried only after a transient error.
 */
export function useView<Name extends keyof typeof VIEWS>(
  name: Name,
  input: Input<Name>,
  live: boolean = true,
): Loaded<Output<Name>> {
  const path = `${name}?${queryOf(input)}`;
  const [state, setState] = useState<Loaded<Output<Name>> & { path?: string }>({});
  useEffect(() => {
    let timer: number | undefined;
    let latestRequestId = 0;
    const load = async (): Promise<void> => {
      const requestId = ++latestRequestId;
      const loaded: Loaded<Output<Name>> = await request<Output<Name>>(path, {
        signal: AbortSignal.timeout(VIEW_TIMEOUT_MS),
      }).then(
        (data) => ({ data }),
        (error: unknown) => ({ failure: toApiError(error) }),
      );
      if (requestId !== latestRequestId) return;
      const gone = loaded.failure?.code.endsWith("NOT_FOUND") === true;
      setState((before) => ({ data: before.path === path && !gone ? before.data : undefined, ...loaded, path }));
      if (live || (loaded.failure !== undefined && isTransient(loaded.failure)))
        timer = window.setTimeout(reload, POLL_INTERVAL_MS);
    };
    const reload = (): void => {
      clearTimeout(timer);
      if (!document.hidden || latestRequestId === 0) void load();
      else timer = window.setTimeout(reload, POLL_INTERVAL_MS);
    };
    reload();
    events.addEventListener("change", reload);
    return (): void => {
      latestRequestId = -1;
      clearTimeout(timer);
      events.removeEventListener("change", reload);
    };
  }, [path, live]);
  return state.path === path ? state : {};
}

function isTransient({ code }: ApiError): boolean {
  return ["OFFLINE", "UNAVAILABLE", "DEADLINE_EXCEEDED", "NAME_SERVER_UNREACHABLE"].includes(code);
}
