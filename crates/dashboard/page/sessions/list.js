// Every session, the open ones first.

import { query } from "../lib/api.js";
import { ago, count, dotted, money, plural, tokens } from "../lib/format.js";
import { useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { useKept } from "../lib/kept.js";
import { action, badge, grid, Heading, meter, pending, prose, quiet } from "../parts/basics.js";
import { footnote, savedCell } from "../parts/money.js";
import { h } from "../vendor/preact.js";
import { Archive } from "./archive.js";
import { origin, sessionLink, sessionTitle, stateBadge, subagentTitle } from "./labels.js";

/** @import { Conversation, Session, Sessions } from "../lib/types.js" */

const { a, div, input, li, p, span, ul } = tags;

const PAGE = 50;
const SUBAGENTS_LISTED = 3;

export function SessionsView() {
  const [words, setWords] = useKept("session filter", "");
  const [limit, setLimit] = useKept("sessions listed", PAGE);
  /** @type {{ data?: Sessions, failure?: Error }} */
  const { data, failure } = useLive(`/history${query({ query: words, limit })}`);
  const filter = input({
    type: "search",
    class: "filter",
    "aria-label": "Filter sessions",
    placeholder: "Filter by name, prompt, branch, agent…",
    value: words,
    onInput: (event) => setWords(event.currentTarget.value),
  });
  const matching = data && data.count < data.all ? `${count(data.count)} of ` : "";
  const lead = data && `${matching}${plural(data.all, "session")}, ${count(data.open)} open`;
  const none = data?.all ? "No session matches." : "No session yet. `pauseless run` starts one.";
  return [
    h(Heading, { title: "Sessions", lead, aside: filter }),
    (failure || !data) && pending(failure),
    data && data.all > 0 && h(Archive, { conversation: null }),
    data &&
      div(
        { class: "card sessions" },
        data.count ? table(data.sessions) : quiet(prose(none)),
        footnote(data.sessions.map((it) => it.totals)),
        data.count > limit &&
          action(`Show more (${count(data.count - limit)} left)`, () => setLimit(limit + PAGE)),
      ),
  ];
}

/** @param {Session[]} sessions */
function table(sessions) {
  return grid(
    "Sessions",
    [
      ["Session", "name"],
      ["Context", "wide"],
      ["State", "wide"],
      ["Requests", "number widest"],
      ["Cost", "number wide"],
      ["Saved", "number"],
    ],
    sessions.map((session) => [
      name(session),
      session.main && context(session.main),
      session.main && stateBadge(session.main.summary),
      count(session.totals.requests),
      money(session.totals.dollars),
      savedCell(session.totals),
    ]),
  );
}

/** @param {Session} session */
function name(session) {
  const { label, subagents, main, matching_subagents } = session;
  const matching = subagents.filter((it) => it.agent && matching_subagents.includes(it.agent));
  const listed = (matching.length ? matching : subagents)
    .slice(-SUBAGENTS_LISTED)
    .map((it) => li(a({ href: sessionLink(session.session, it.agent) }, subagentTitle(it))));
  const more = subagents.length - listed.length;
  return [
    a({ class: "title", href: sessionLink(session.session) }, sessionTitle(label)),
    p(
      { class: "muted" },
      main?.open && badge("good", "Open"),
      span({ title: label.repository ?? undefined }, dotted(origin(label), ago(session.last_used))),
    ),
    listed.length > 0 &&
      ul(
        { class: "subagents", "aria-label": "Subagents" },
        listed,
        more > 0 && li(`and ${count(more)} more`),
      ),
  ];
}

/** @param {Conversation} conversation */
function context({ sent_tokens, held_tokens }) {
  const held = Math.max(held_tokens, sent_tokens, 1);
  return div(
    { class: "context" },
    p(tokens(sent_tokens), held > sent_tokens && span({ class: "muted" }, ` of ${tokens(held)}`)),
    meter(sent_tokens / held, held > sent_tokens ? "good" : "plain"),
  );
}
