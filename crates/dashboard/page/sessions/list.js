// Every session, the open ones first.

import { query } from "../lib/api.js";
import { ago, count, folderName, money, plural, tokens } from "../lib/format.js";
import { useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { action, badge, grid, Heading, meter, pending, prose, quiet } from "../parts/basics.js";
import { useState } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";
import { Archive } from "./archive.js";
import { sessionLink, sessionTitle, stateBadge, subagentTitle } from "./labels.js";

/** @import { Conversation, Session, Sessions } from "../lib/types.js" */

const { a, div, input, li, p, span, ul } = tags;

const PAGE = 50;
const SUBAGENTS_LISTED = 3;

export function SessionsView() {
  const [words, setWords] = useState("");
  const [limit, setLimit] = useState(PAGE);
  /** @type {{ data?: Sessions, failure?: Error }} */
  const { data, failure } = useLive(`/history${query({ query: words, limit })}`);
  const filter = input({
    type: "search",
    class: "filter",
    "aria-label": "Filter sessions",
    placeholder: "Filter by repository or prompt",
    onInput: (event) => setWords(event.currentTarget.value),
  });
  const open = data?.sessions.filter((it) => it.main?.open).length;
  const lead = data && `${plural(data.count, "session")}, ${open} open`;
  const none = words ? "No session matches." : "No session yet. `pauseless run` starts one.";
  return [
    h(Heading, { title: "Sessions", lead, aside: filter }),
    (failure || !data) && pending(failure),
    data && (data.count > 0 || words !== "") && h(Archive, { conversation: null }),
    data &&
      div(
        { class: "card sessions" },
        data.count ? table(data.sessions) : quiet(prose(none)),
        data.count > limit && action("Show more", () => setLimit(limit + PAGE)),
      ),
  ];
}

/** @param {Session[]} sessions */
const table = (sessions) =>
  grid(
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
      money(session.totals.saved_dollars),
    ]),
  );

/** @param {Session} session */
function name(session) {
  const { repository, subagents, main } = session;
  const more = subagents.length - SUBAGENTS_LISTED;
  const listed = subagents
    .slice(-SUBAGENTS_LISTED)
    .map((it) => li(a({ href: sessionLink(session.session, it.agent) }, subagentTitle(it))));
  return [
    a({ class: "title", href: sessionLink(session.session) }, sessionTitle(session)),
    p(
      { class: "muted" },
      main?.open && badge("good", "Open"),
      span({ title: repository ?? undefined }, folderName(repository)),
      ` · ${ago(session.last_used)}`,
    ),
    listed.length > 0 &&
      ul(
        { class: "subagents", "aria-label": "Subagents" },
        listed,
        more > 0 && li(`and ${more} more`),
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
