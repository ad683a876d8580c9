// One conversation of a session: its main one, or a subagent's.

import { query } from "../lib/api.js";
import { ago, count, dotted, money, plural, tokens } from "../lib/format.js";
import { useAction, useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { action, figure, Heading, notice, pending, said } from "../parts/basics.js";
import { netSaving } from "../parts/money.js";
import { planUse } from "../parts/plan.js";
import { useState } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";
import { orders, progress } from "./actions.js";
import { Archive } from "./archive.js";
import { ContextParts } from "./context.js";
import { forget, Outcome } from "./forget.js";
import { clientName, sessionTitle, stateBadge, subagentTitle } from "./labels.js";
import { misses } from "./misses.js";
import { Pins } from "./pins.js";
import { Conversations } from "./subagents.js";
import { summaries } from "./summaries.js";
import { Timeline } from "./timeline.js";

/** @import { Conversation, Forgotten, Serving } from "../lib/types.js" */
/** @import { ConversationDetail } from "./actions.js" */

const { a, div, h2, p } = tags;

/** @param {{ id: string, agent: string | null }} props */
export function SessionView({ id, agent }) {
  const path = `/history/${encodeURIComponent(id)}`;
  const [forgotten, setForgotten] = useState(/** @type {Forgotten | undefined} */ (undefined));
  /** @type {import("../lib/hooks.js").Live<ConversationDetail>} */
  const { data, failure, isStale } = useLive(
    forgotten ? null : `${path}${query({ agent: agent ?? "" })}`,
  );
  /** @type {{ data?: Serving | null }} */
  const { data: serving } = useLive(`/overflow/sessions/${encodeURIComponent(id)}`, 3000);
  const [order, forgetting] = [useAction(), useAction()];
  const back = a({ class: "back", href: "#/sessions" }, "← All sessions");
  if (forgotten || !data) {
    return [
      back,
      (forgotten || failure) && h(Heading, { title: `Session ${id.slice(0, 8)}` }),
      forgotten ? h(Outcome, { first: forgotten }) : pending(failure),
    ];
  }

  const { main, subagents } = data;
  const onForget = () => forgetting.run(() => forget(id, main?.outgrown).then(setForgotten));
  const lead = dotted(
    data.label.repository ?? "No repository",
    data.label.branch,
    clientName(data.label.client),
    main?.open && "open",
    ago(data.last_used),
    data.label.short_id,
  );
  const shown = agent ? subagents.find((it) => it.agent === agent) : main;
  return [
    back,
    h(Heading, {
      title: sessionTitle(data.label),
      lead,
      aside: action("Forget session", onForget, { kind: "careful", disabled: forgetting.busy }),
    }),
    failure && pending(failure),
    said(forgetting),
    serving && notice("warn", answeredBy(serving)),
    subagents.length > 0 && h(Conversations, { id, agent, subagents }),
    // Another conversation's figures and buttons must not stand under this one's tab.
    isStale
      ? pending(undefined)
      : div(
          { class: "column", key: agent },
          shown && [bar(shown, orders(data, shown, order)), progress(data, shown, order.result)],
          figures(data, shown),
          h(Timeline, { requests: data.requests, earlier: data.shown.earlier_requests }),
          div(
            { class: "halves" },
            h(ContextParts, { path, agent }),
            summaries(path, data.summaries),
          ),
          div(
            { class: "halves" },
            h(Archive, { conversation: agent ? `${id}/${agent}` : id }),
            misses(data.shown.costs),
          ),
          main && h(Pins, { session: id, pins: data.pins }),
          !agent && data.plan && planUse(data.plan),
        ),
  ];
}

/** @param {Serving} serving */
function answeredBy({ provider, model, limit, spent_today, daily_cap }) {
  const why = limit ? `since the ${limit} is reached` : "through overflow";
  return provider
    ? `This session is answered by ${model} at ${provider}, ${why}. ${money(spent_today)} of ${money(daily_cap)} is spent today.`
    : `This session is answered by ${model} on the same plan, ${why}.`;
}

/** @param {Conversation} shown @param {import("preact").ComponentChildren} buttons */
const bar = (shown, buttons) =>
  div(
    { class: "apart bar" },
    div(
      shown.agent && h2(`Subagent: ${subagentTitle(shown)}`),
      p({ class: "muted" }, stateBadge(shown.summary), shown.model),
    ),
    div({ class: "row" }, buttons),
  );

/** @param {ConversationDetail} detail @param {Conversation | null | undefined} shown */
function figures({ totals, subagents, shown: { agent, costs } }, shown) {
  const next = shown?.threshold ? `; summary at ${tokens(shown.threshold)}` : "";
  // The main conversation's tab stands for the session, as its line in the list does.
  const sums = agent ? costs : totals;
  const others = !agent && subagents.length ? `, with ${plural(subagents.length, "subagent")}` : "";
  return div(
    { class: "figures" },
    figure(
      "Context sent",
      shown ? tokens(shown.sent_tokens) : "–",
      shown ? `Of ${tokens(shown.held_tokens)} held${next}` : "No longer stored",
    ),
    netSaving(sums, `${money(sums.dollars)} against ${money(sums.twin_dollars)}${others}`),
    figure("Swaps", shown ? count(shown.swaps) : "–", `In ${plural(costs.requests, "request")}`),
    figure("Pauses", count(sums.pauses), `${count(sums.twin_pauses)} without pauseless${others}`),
  );
}
