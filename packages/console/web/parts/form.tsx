/** This module has the form components, and the confirmation dialog through which every action runs. */
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { failureOf } from "../api.js";
import { type Parent, Problem } from "./layout.js";
import { announce } from "./notice.js";

/** Returns the text of the form field with this name. */
export type Values = (name: string) => string;

export function Field({ label, hint, children }: Parent & { label: string; hint?: string }): VNode {
  return (
    <div class="field">
      <label>
        <span>{label}</span>
        {children}
      </label>
      {hint !== undefined && <small>{hint}</small>}
    </div>
  );
}

interface ChoiceProps {
  readonly name: string;
  readonly options: readonly (readonly [value: string, text: string])[];
  readonly initial?: string | undefined;
  readonly onChoice?: (value: string) => void;
}

/** The component holds the selection in its state, so that it survives the re-rendering of a live page. */
export function Choice({ name, options, initial, onChoice }: ChoiceProps): VNode {
  const [chosen, setChosen] = useState(initial ?? options[0]?.[0]);
  const choose = (value: string): void => {
    setChosen(value);
    onChoice?.(value);
  };
  return (
    <select name={name} value={chosen} onChange={(event) => choose(event.currentTarget.value)}>
      {options.map(([value, text]) => (
        <option key={value} value={value}>
          {text}
        </option>
      ))}
    </select>
  );
}

interface FormProps extends Parent {
  readonly submit: string;
  readonly danger?: boolean | undefined;
  readonly onSubmit: (values: Values) => Promise<void> | void;
  readonly onCancel?: () => void;
}

/** If the submission fails, the form shows the error and keeps what the user typed. */
export function Form({ submit, danger, onSubmit, onCancel, children }: FormProps): VNode {
  const [state, setState] = useState<{ busy: boolean; problem?: string }>({ busy: false });
  const run = async (form: HTMLFormElement): Promise<void> => {
    const data = new FormData(form);
    setState({ busy: true });
    try {
      await onSubmit((name) => [data.get(name)].find((value) => typeof value === "string") ?? "");
      setState({ busy: false });
    } catch (error) {
      setState({ busy: false, problem: failureOf(error).message });
    }
  };
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        if (!state.busy) void run(event.currentTarget);
      }}
    >
      {children}
      {state.problem !== undefined && <Problem>{state.problem}</Problem>}
      <div class="actions">
        {onCancel !== undefined && (
          <button type="button" onClick={onCancel}>
            Cancel
          </button>
        )}
        <button type="submit" class={danger === true ? "danger" : "primary"} aria-disabled={state.busy}>
          {state.busy ? "Working…" : submit}
        </button>
      </div>
    </form>
  );
}

interface Question extends Parent, Pick<FormProps, "submit" | "danger"> {
  readonly title: string;
  /** Resolves with the notice to show to the user. */
  readonly run: (values: Values) => Promise<ComponentChildren>;
}

let ask: ((question: Question) => void) | undefined;

/** A button that opens a confirmation dialog. The dialog keeps its content even if the live page behind it changes. */
export function Action({ label, ...question }: Question & { label: string }): VNode {
  return <button onClick={() => ask?.({ ...question })}>{label}</button>;
}

export function Dialog(): VNode {
  const [question, setQuestion] = useState<Question | null>(null);
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const close = (): void => dialog.current?.close();
  useEffect(() => {
    ask = setQuestion;
    addEventListener("hashchange", close);
    return (): void => removeEventListener("hashchange", close);
  }, []);
  useLayoutEffect(() => {
    if (question !== null) dialog.current?.showModal();
  }, [question]);
  const submit = async ({ run }: Question, values: Values): Promise<void> => {
    const form = dialog.current?.querySelector("form");
    try {
      announce(await run(values));
      if (form?.isConnected === true) close();
    } catch (error) {
      // Closing the dialog does not cancel the action, so its error is shown as a notice.
      if (form?.isConnected !== true) announce(failureOf(error).message);
      throw error;
    }
  };
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={({ currentTarget }) => currentTarget.open || setQuestion(null)}>
      {question !== null && (
        <Form
          submit={question.submit}
          danger={question.danger}
          onCancel={close}
          onSubmit={(values) => submit(question, values)}
        >
          <h2 id={id}>{question.title}</h2>
          {question.children}
        </Form>
      )}
    </dialog>
  );
}
