// The frame around the views: signing in, navigation, and the state of the gateway.

import { currentKey, signIn, signOut } from "./lib/api.js";
import { setNow } from "./lib/format.js";
import { useLive } from "./lib/hooks.js";
import { tags } from "./lib/html.js";
import { currentRoute } from "./lib/route.js";
import { OverviewView } from "./overview/view.js";
import { action, badge, command, noSuchPage, notice, prose } from "./parts/basics.js";
import { SessionView } from "./sessions/detail.js";
import { setClients } from "./sessions/labels.js";
import { SessionsView } from "./sessions/list.js";
import { Unsaved } from "./settings/edits.js";
import { SettingsView } from "./settings/view.js";
import { useLayoutEffect, useState } from "./vendor/hooks.js";
import { h, render } from "./vendor/preact.js";

/** @import { About } from "./lib/types.js" */

const { a, div, footer, h1, header, img, main, nav, p, path, span, strong, svg } = tags;

const VIEWS = [
  { name: "overview", label: "Overview", icon: "M4 20v-7M10 20V4M16 20v-10M22 20H2" },
  { name: "sessions", label: "Sessions", icon: "M4 6l5 5-5 5M12 18h8" },
  { name: "settings", label: "Settings", icon: "M3 7h18M3 17h18M9 4v6M16 14v6" },
];

/** @param {{ route: string[], reason?: string }} props */
function App({ route, reason }) {
  /** @type {import("./lib/hooks.js").Live<About>} */
  const { data: about, failure } = useLive("/about", 2000);
  useLayoutEffect(() => about && setNow(about.now), [about]);
  if (about) setClients(about.clients);
  if (failure?.status === 401) return h(SignedOut, { reason });
  const links = VIEWS.map(({ name, label, icon }) =>
    a(
      { href: `#/${name}`, "aria-current": name === route[0] && "page" },
      svg({ viewBox: "0 0 24 24", "aria-hidden": true }, path({ d: icon })),
      label,
    ),
  );
  return div(
    { class: "frame" },
    header(
      { class: "side" },
      div({ class: "brand" }, logo(), "pauseless", about?.demo && badge("warn", "Demo")),
      nav({ "aria-label": "Views" }, links),
      footer(
        span({ class: failure ? "dot bad" : "dot good" }),
        span(failure ? "Offline" : `Gateway ${about?.version ?? ""}`),
        action("Sign out", signOut, { kind: "link" }),
      ),
    ),
    main(
      failure &&
        notice("bad", prose("The gateway does not answer. `pauseless dashboard` starts it again.")),
      about?.demo &&
        notice(
          "plain",
          strong("This is a demo. "),
          "Scripted sessions ran through the real gateway against a simulated API.",
        ),
      h(Unsaved, {}),
      view(route, about),
    ),
  );
}

/** @param {string[]} route @param {About | undefined} about */
function view([name, first = "", second, ...more], about) {
  if (name === "settings" && !second) return h(SettingsView, { section: first, about });
  if (name === "overview" && !second) return h(OverviewView, { period: first, about });
  if (name !== "sessions" || more.length) return noSuchPage();
  return first
    ? h(SessionView, { key: first, id: first, agent: second ?? null })
    : h(SessionsView, {});
}

/** @param {{ reason?: string }} props */
function SignedOut({ reason }) {
  return main(
    { class: "card gate" },
    logo(),
    h1("Sign in from your terminal"),
    reason && notice("warn", prose(reason)),
    p(
      { class: "muted" },
      "This page shows your conversations, so it opens only for you. A sign-in lasts until the gateway stops.",
    ),
    command("pauseless dashboard"),
  );
}

const logo = () => img({ src: "/pauseless/page/icon.svg", alt: "", class: "logo" });

function Root() {
  const [state, setState] = useState(
    /** @type {{ route: string[], reason?: string } | null} */ (null),
  );
  useLayoutEffect(() => {
    async function follow() {
      const reason = await signIn().catch((failure) => failure.message);
      setState({ route: currentRoute(), reason });
      scrollTo(0, 0);
    }
    addEventListener("hashchange", follow);
    follow();
  }, []);
  if (!state) return null;
  // A new key starts afresh, without the refusals of the old one.
  const key = currentKey();
  return key ? h(App, { key, ...state }) : h(SignedOut, state);
}

render(h(Root, {}), document.body);
