// The latest events, each with its session.

import { ago, dotted } from "../lib/format.js";
import { tags } from "../lib/html.js";
import { card, prose, quiet } from "../parts/basics.js";
import { origin, sessionLink, sessionTitle } from "../sessions/labels.js";

/** @import { Activity } from "../lib/types.js" */

const { a, div, li, p, span, ul } = tags;

const SHOWN = 5;
/** These say what is under way or to come, so any later event of their conversation outdates them. */
const PASSING = ["started", "ready", "held"];
/** @type {Record<string, string>} */
const TONES = { swapped: "good", failed: "bad", paused: "bad" };

/** @param {Activity[]} events The newest first. */
export function activity(events) {
  const shown = events.filter(
    ({ event, is_current }) => event !== "approaching" && (is_current || !PASSING.includes(event)),
  );
  const lines = shown
    .slice(0, SHOWN)
    .map((it) =>
      li(
        span({ class: `dot ${TONES[it.event] ?? ""}` }),
        div(
          { class: "what" },
          a({ href: sessionLink(it.session, it.agent) }, prose(it.text)),
          p(
            { class: "muted small clipped" },
            dotted(sessionTitle(it.label), it.agent && "a subagent", origin(it.label)),
          ),
        ),
        span({ class: "muted when" }, ago(it.time)),
      ),
    );
  return card(
    "Recent activity",
    span({ class: "muted" }, "Since the gateway started"),
    lines.length ? ul({ class: "lines" }, lines) : quiet("No summary has been written."),
  );
}
