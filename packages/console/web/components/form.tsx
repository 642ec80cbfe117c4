/** This module has the form components, and the confirmation dialog through which every action runs. */
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { toApiError } from "../api.js";
import { ErrorMessage, type WithChildren } from "./layout.js";
import { showNotice } from "./notice.js";

/** Returns the text of the form field with this name. */
export type Values = (name: string) => string;

export function Field({ label, hint, children }: WithChildren & { label: string; hint?: string }): VNode {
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

interface SelectProps {
  readonly name: string;
  readonly options: readonly (readonly [value: string, text: string])[];
  readonly initial?: string | undefined;
  readonly onSelect?: (value: string) => void;
}

/** The component holds the selection in its state, so that it survives the re-rendering of a live page. */
export function Select({ name, options, initial, onSelect }: SelectProps): VNode {
  const [chosen, setChosen] = useState(initial ?? options[0]?.[0]);
  const choose = (value: string): void => {
    setChosen(value);
    onSelect?.(value);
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

interface FormProps extends WithChildren {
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
      setState({ busy: false, problem: toApiError(error).message });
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
      {state.problem !== undefined && <ErrorMessage>{state.problem}</ErrorMessage>}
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

interface Confirmation extends WithChildren, Pick<FormProps, "submit" | "danger"> {
  readonly title: string;
  /** Resolves with the notice to show to the user. */
  readonly run: (values: Values) => Promise<ComponentChildren>;
}

let openDialog: ((confirmation: Confirmation) => void) | undefined;

/** A button that opens a confirmation dialog. The dialog keeps its content even if the live page behind it changes. */
export function Action({ label, ...confirmation }: Confirmation & { label: string }): VNode {
  return <button onClick={() => openDialog?.({ ...confirmation })}>{label}</button>;
}

export function Dialog(): VNode {
  const [confirmation, setConfirmation] = useState<Confirmation | null>(null);
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const close = (): void => dialog.current?.close();
  useEffect(() => {
    openDialog = setConfirmation;
    addEventListener("hashchange", close);
    return (): void => removeEventListener("hashchange", close);
  }, []);
  useLayoutEffect(() => {
    if (confirmation !== null) dialog.current?.showModal();
  }, [confirmation]);
  const submit = async ({ run }: Confirmation, values: Values): Promise<void> => {
    const form = dialog.current?.querySelector("form");
    try {
      showNotice(await run(values));
      if (form?.isConnected === true) close();
    } catch (error) {
      // Closing the dialog does not cancel the action, so its error is shown as a notice.
      if (form?.isConnected !== true) showNotice(toApiError(error).message);
      throw error;
    }
  };
  return (
    <dialog
      ref={dialog}
      aria-labelledby={id}
      onClose={({ currentTarget }) => currentTarget.open || setConfirmation(null)}
    >
      {confirmation !== null && (
        <Form
          submit={confirmation.submit}
          danger={confirmation.danger}
          onCancel={close}
          onSubmit={(values) => submit(confirmation, values)}
        >
          <h2 id={id}>{confirmation.title}</h2>
          {confirmation.children}
        </Form>
      )}
    </dialog>
  );
}
