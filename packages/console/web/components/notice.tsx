/** This component shows the result of the last action. */
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useState } from "preact/hooks";

let show: ((notice: ComponentChildren) => void) | undefined;

/** The notice stays until the next one replaces it or the user dismisses it. */
export function showNotice(notice: ComponentChildren): void {
  show?.(notice);
}

export function Notice(): VNode {
  const [notice, setNotice] = useState<ComponentChildren>(null);
  useEffect(() => void (show = setNotice), []);
  return (
    <div role="status" aria-label="Notice">
      {notice !== null && (
        <p class="notice">
          <span>{notice}</span>
          <button onClick={() => setNotice(null)}>Dismiss</button>
        </p>
      )}
    </div>
  );
}
