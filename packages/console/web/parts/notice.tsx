import type { ComponentChildren, VNode } from "preact";
import { useEffect, useState } from "preact/hooks";

let show: ((notice: ComponentChildren) => void) | undefined;

/** Says how an action went, until the next one or until it is dismissed. */
export function announce(notice: ComponentChildren): void {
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
