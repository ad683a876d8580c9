// The frame around the views: signing in, navigation, and the state of the gateway.

import { hasKey, signIn, signOut } from "./lib/api.js";
import { setNow } from "./lib/format.js";
import { useLive } from "./lib/hooks.js";
import { tags } from "./lib/html.js";
import { OverviewView } from "./overview/view.js";
import { action, badge, command, notice, prose } from "./parts/basics.js";
import { SessionView } from "./sessions/detail.js";
import { SessionsView } from "./sessions/list.js";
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
  /** @type {{ data?: About, failure?: import("./lib/api.js").Failure }} */
  const { data: about, failure } = useLive("/about", 2000);
  useLayoutEffect(() => about && setNow(about.now), [about]);
  if (failure?.status === 401) return h(SignedOut, { reason });
  const current = VIEWS.find(({ name }) => name === route[0])?.name ?? "overview";
  const links = VIEWS.map(({ name, label, icon }) =>
    a(
      { href: `#/${name}`, "aria-current": name === current && "page" },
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
      view(current, route.slice(1), about),
    ),
  );
}

/** @param {string} name @param {string[]} route @param {About | undefined} about */
function view(name, [first, second], about) {
  if (name === "settings") return h(SettingsView, { section: first, demo: about?.demo ?? false });
  if (name === "overview") return h(OverviewView, { period: first, about });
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
      setState({ route: location.hash.split("/").slice(1).map(decodeURIComponent), reason });
      scrollTo(0, 0);
    }
    addEventListener("hashchange", follow);
    follow();
  }, []);
  if (!state) return null;
  return hasKey() ? h(App, state) : h(SignedOut, state);
}

render(h(Root, {}), document.body);
