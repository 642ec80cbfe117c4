/** This module is the entry point of the pages. It renders the menu and the current page, or the sign-in form. */
import { render, type VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { events, signOut, useView } from "./api.js";
import { Dialog } from "./components/form.js";
import { Empty, Title } from "./components/layout.js";
import { Notice } from "./components/notice.js";
import { ClusterPage } from "./pages/cluster.js";
import { ConsumerGroupPage } from "./pages/consumer-group.js";
import { ConsumerGroupsPage } from "./pages/consumer-groups.js";
import { DeadLettersPage } from "./pages/dead-letters.js";
import { MessagePage } from "./pages/message.js";
import { MessagesPage } from "./pages/messages.js";
import { SignInPage } from "./pages/sign-in.js";
import { TopicPage } from "./pages/topic.js";
import { TopicsPage } from "./pages/topics.js";
import { hrefOf, type PageName, type PageProps, useRoute } from "./route.js";

/** Each route has its component and the menu item to highlight. */
const PAGES: Readonly<Record<PageName, readonly [(props: PageProps) => VNode, PageName]>> = {
  cluster: [ClusterPage, "cluster"],
  topics: [TopicsPage, "topics"],
  topic: [TopicPage, "topics"],
  groups: [ConsumerGroupsPage, "groups"],
  group: [ConsumerGroupPage, "groups"],
  messages: [MessagesPage, "messages"],
  message: [MessagePage, "messages"],
  "dead-letters": [DeadLettersPage, "dead-letters"],
};
const MENU = [
  ["cluster", "Cluster"],
  ["topics", "Topics"],
  ["groups", "Consumer groups"],
  ["messages", "Messages"],
  ["dead-letters", "Dead letters"],
] as const;

/** The console is remounted when the user changes, so that the next user sees none of the previous user's data. */
function App(): VNode {
  const [{ sessions, denied }, setState] = useState({ sessions: 0, denied: false });
  useEffect(() => {
    events.addEventListener("session", () => setState((before) => ({ sessions: before.sessions + 1, denied: false })));
    events.addEventListener("denied", () => setState((before) => ({ ...before, denied: true })));
  }, []);
  return denied ? (
    <main>
      <SignInPage />
    </main>
  ) : (
    <Console key={sessions} />
  );
}

function Console(): VNode {
  const { page, query } = useRoute();
  const [Page, section] = Object.entries(PAGES).find(([name]) => name === page)?.[1] ?? [NoSuchPage];
  const account = useView("session", {}, false).data?.account ?? null;
  return (
    <>
      <header class="top">
        <span class="brand">
          <img src="icon.svg" alt="" /> OrdoMQ
        </span>
        <nav aria-label="Main">
          {MENU.map(([name, text]) => (
            <a key={name} href={hrefOf(name)} aria-current={name === section ? "page" : undefined}>
              {text}
            </a>
          ))}
        </nav>
        {account !== null && (
          <span class="actions">
            {account} <button onClick={() => void signOut()}>Sign out</button>
          </span>
        )}
      </header>
      <main>
        <Page query={query} />
        <Notice />
      </main>
      <Dialog />
    </>
  );
}

function NoSuchPage(): VNode {
  return (
    <>
      <Title text="Not found" />
      <Empty>The console has no such page.</Empty>
    </>
  );
}

render(<App />, document.getElementById("app") ?? document.body);
