// One session, or one of its subagents.

import { post } from "../lib/api.js";
import { ago, count, folderName, moment, money, plural, tokens } from "../lib/format.js";
import { useAction, useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import {
  action,
  card,
  figure,
  grid,
  Heading,
  pending,
  quiet,
  said,
  tabs,
} from "../parts/basics.js";
import { planUse } from "../parts/plan.js";
import { useState } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";
import { Archive } from "./archive.js";
import { ContextParts } from "./context.js";
import { forget, Outcome } from "./forget.js";
import { sessionLink, sessionTitle, stateBadge, subagentTitle } from "./labels.js";
import { summaries } from "./summaries.js";
import { Timeline } from "./timeline.js";

/** @import { Conversation, Forgotten, Request, SessionDetail } from "../lib/types.js" */

const { a, div, span } = tags;

/** @param {{ id: string, agent: string | null }} props */
export function SessionView({ id, agent }) {
  const path = `/history/${encodeURIComponent(id)}`;
  const [forgotten, setForgotten] = useState(/** @type {Forgotten | undefined} */ (undefined));
  /** @type {{ data?: SessionDetail, failure?: Error }} */
  const { data, failure } = useLive(forgotten ? null : path);
  const order = useAction();
  const back = a({ class: "back", href: "#/sessions" }, "← All sessions");
  if (forgotten) {
    return [
      back,
      h(Heading, { title: `Session ${id.slice(0, 8)}` }),
      h(Outcome, { first: forgotten }),
    ];
  }
  if (!data) return [back, pending(failure)];

  const shown = agent ? data.subagents.find((it) => it.agent === agent) : data.main;
  const lead = [
    shown && stateBadge(shown.summary),
    span({ title: data.repository ?? undefined }, folderName(data.repository)),
    ["", shown?.model, data.main?.open ? "open" : "closed", ago(data.last_used), id.slice(0, 8)]
      .filter((it) => typeof it === "string")
      .join(" · "),
  ];
  const agents = tabs("Conversation", [
    [sessionLink(id), "Main conversation", !agent],
    ...data.subagents.map(
      (it) =>
        /** @type {[string, string, boolean]} */ ([
          sessionLink(id, it.agent),
          subagentTitle(it),
          it === shown,
        ]),
    ),
  ]);
  return [
    back,
    h(Heading, { title: sessionTitle(data), lead, aside: buttons(data, order, setForgotten) }),
    failure && pending(failure),
    said(order),
    figures(data, shown),
    data.plan && planUse(data.plan),
    data.subagents.length > 0 && agents,
    h(Timeline, { requests: data.requests, agent }),
    div({ class: "halves" }, h(ContextParts, { path, agent }), summaries(path, data.summaries)),
    div(
      { class: "halves" },
      h(Archive, { key: agent, conversation: agent ? `${id}/${agent}` : id }),
      misses(data.requests.filter((request) => request.agent === agent)),
    ),
  ];
}

/**
 * @param {SessionDetail} detail
 * @param {import("../lib/hooks.js").Action<unknown>} outcome
 * @param {(forgotten: Forgotten | undefined) => void} onForgotten
 */
function buttons({ session, main, summaries }, outcome, onForgotten) {
  const order = (/** @type {string} */ order) => () =>
    outcome.run(() => post("/command", { session, order }));
  const onForget = () => outcome.run(() => forget(session, main?.outgrown).then(onForgotten));
  const isSummarised = summaries.some(({ state }) => state === "in-force");
  return div(
    { class: "row" },
    main?.summary === "held" && action("Decline summary", order("decline")),
    main && action("Compact now", order("compact"), { disabled: main.summary === "writing" }),
    main && action("Restore history", order("restore"), { disabled: !isSummarised }),
    action("Forget", onForget, { kind: "careful" }),
  );
}

/** @param {SessionDetail} detail @param {Conversation | null | undefined} shown */
function figures({ totals }, shown) {
  const next = shown?.threshold ? `; summary at ${tokens(shown.threshold)}` : "";
  return div(
    { class: "figures" },
    figure(
      "Context sent",
      shown ? tokens(shown.sent_tokens) : "–",
      shown ? `Of ${tokens(shown.held_tokens)} held${next}` : "No longer stored",
    ),
    figure(
      "Net saving",
      money(totals.saved_dollars),
      `${money(totals.dollars)} against ${money(totals.twin_dollars)}`,
    ),
    figure("Swaps", shown ? count(shown.swaps) : "–", `In ${plural(totals.requests, "request")}`),
    figure("Pauses", count(totals.pauses), `${count(totals.twin_pauses)} without pauseless`),
  );
}

const REASONS = {
  expired: "The cache had expired while the session was idle",
  swap: "A swap or a restore changed the history",
  "head-changed": "The model, the system prompt or the tools changed",
  "history-changed": "Claude Code rewound or compacted its history",
  unexplained: "Nothing in the request explains it",
};

/** @param {Request[]} requests */
function misses(requests) {
  const rows = requests.flatMap(({ started, miss, context, cache_read, dollars }) =>
    miss && miss !== "first"
      ? [[moment(started), REASONS[miss], tokens(context - cache_read), money(dollars)]]
      : [],
  );
  return card(
    "Cache misses",
    null,
    rows.length
      ? grid(
          "Cache misses",
          [["When", "when"], ["Why"], ["Uncached", "number"], ["Cost", "number"]],
          rows.reverse(),
        )
      : quiet("Every request found the one before it in the cache."),
  );
}
