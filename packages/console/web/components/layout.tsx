/** This module has the layout components that every page uses: titles, cards, badges, and loading and error states. */
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { Loaded } from "../api.js";

export interface WithChildren {
  readonly children?: ComponentChildren;
}

/** The title takes the focus, so that the keyboard and a screen reader start at the top of a new page. */
export function Title({ kind, text, children }: WithChildren & { kind?: string; text: string }): VNode {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${text} · OrdoMQ`;
    heading.current?.focus();
  }, [text]);
  return (
    <header class="title">
      <h1 ref={heading} tabIndex={-1}>
        {kind !== undefined && <small>{kind} </small>}
        {text}
      </h1>
      <div class="actions">{children}</div>
    </header>
  );
}

export function Card({ title, aside, children }: WithChildren & { title: string; aside?: ComponentChildren }): VNode {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function Badge({ tone, children }: WithChildren & { tone: "good" | "warn" | "bad" | "plain" }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Empty({ children }: WithChildren): VNode {
  return <p class="empty">{children}</p>;
}

export function ErrorMessage({ children }: WithChildren): VNode {
  return (
    <p class="problem" role="alert">
      {children}
    </p>
  );
}

/** Renders a view's data, or its loading or error state. */
export function Await<T>({
  view: { data, failure },
  children,
}: {
  view: Loaded<T>;
  children: (data: T) => ComponentChildren;
}): VNode {
  return (
    <>
      {failure !== undefined && (
        <ErrorMessage>
          {failure.message}
          {data !== undefined && " What follows may be out of date."}
        </ErrorMessage>
      )}
      {data !== undefined
        ? children(data)
        : failure === undefined && (
            <p class="empty" role="status">
              Loading…
            </p>
          )}
    </>
  );
}

/** Entries without a value are left out. */
export function DefinitionList({ of }: { of: readonly (readonly [string, ComponentChildren])[] }): VNode {
  return (
    <dl class="facts">
      {of
        .filter(([, value]) => value !== undefined && value !== "")
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}
