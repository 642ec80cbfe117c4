/** The sign-in page asks for an account's keys on a cluster with access control. */
import type { VNode } from "preact";
import { signIn } from "../api.js";
import { Field, Form } from "../components/form.js";
import { Title } from "../components/layout.js";

export function SignInPage(): VNode {
  return (
    <div class="card sign-in">
      <Title text="Sign in" />
      <Form submit="Sign in" onSubmit={(values) => signIn(values("accessKey").trim(), values("secretKey"))}>
        <p class="faint">This cluster has access control. Most pages need an admin account.</p>
        <Field label="Access key">
          <input name="accessKey" required autocomplete="username" />
        </Field>
        <Field label="Secret key">
          <input name="secretKey" type="password" required autocomplete="current-password" />
        </Field>
      </Form>
    </div>
  );
}
