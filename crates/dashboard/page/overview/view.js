// The overview: what was saved, and what needs attention.

import { query } from "../lib/api.js";
import { count, duration, money, percent, plural, tokens } from "../lib/format.js";
import { useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { card, figure, grid, Heading, noSuchPage, pending, tabs } from "../parts/basics.js";
import { footnote, isLoss, netSaving, savedCell } from "../parts/money.js";
import { planUse } from "../parts/plan.js";
import { clientName } from "../sessions/labels.js";
import { h } from "../vendor/preact.js";
import { activity } from "./activity.js";
import { Attention } from "./attention.js";
import { Days } from "./days.js";
import { limits } from "./limits.js";
import { saving } from "./saving.js";
import { PastUsage, Usage } from "./usage.js";
import { Welcome } from "./welcome.js";

/** @import { About, Group, Overflow, Overview, Totals } from "../lib/types.js" */

const { div, span } = tags;

const PERIODS = { 7: "7 days", 30: "30 days", 90: "90 days", all: "All" };

/** @param {{ period: string, about?: About }} props */
export const OverviewView = (props) =>
  Object.hasOwn(PERIODS, props.period) ? h(Period, props) : noSuchPage();

/** @param {{ period: string, about?: About }} props */
function Period({ period, about }) {
  /** @type {import("../lib/hooks.js").Live<Overview>} */
  const { data, failure, isStale } = useLive(
    `/overview${query({ days: period === "all" ? null : period })}`,
  );
  /** @type {{ data?: Overflow }} */
  const { data: overflow } = useLive("/overflow", 3000);
  const periods = tabs(
    "Period",
    Object.entries(PERIODS).map(([key, label]) => [`#/overview/${key}`, label, key === period]),
  );
  const used = data && !data.unused;
  const lead =
    used && `${plural(data.sessions, "session")}, ${plural(data.total.requests, "request")}`;
  return [
    h(Heading, { title: "Overview", lead, aside: used && periods }),
    h(Attention, { about, overflow, unpriced: data?.total.unpriced_requests ?? 0 }),
    (failure || !data) && pending(failure),
    data?.unused && [h(Welcome, {}), h(PastUsage, {})],
    used &&
      div(
        { class: "column", "aria-busy": isStale },
        figures(data.total),
        h(Usage, {}),
        div({ class: "split" }, h(Days, { overview: data }), saving(data)),
        data.plans.map((plan) => planUse(plan.total, plan)),
        div({ class: "split" }, activity(data.events), limits(overflow)),
        div(
          { class: "halves" },
          div(
            { class: "column" },
            groups(
              "Repository",
              data.by_repository,
              (path) => data.repository_names[path] || "No repository",
            ),
            data.by_client.filter((it) => it.key).length > 1 &&
              groups("Agent", data.by_client, (id) => clientName(id) || "No session"),
          ),
          groups("Model", data.by_model, (model) => model),
        ),
      ),
  ];
}

/** @param {Totals} total */
function figures(total) {
  const [saved, avoided] = [total.saved_dollars, total.twin_pauses - total.pauses];
  const share = percent(saved === null ? null : Math.abs(saved), total.twin_dollars, 1);
  const waited = Math.max(0, total.twin_pause_seconds - total.pause_seconds);
  return div(
    { class: "figures" },
    netSaving(
      total,
      `${share} ${isLoss(saved) ? "over" : "of"} an estimated ${money(total.twin_dollars)}, at API prices`,
    ),
    figure(
      "Pauses avoided",
      count(Math.max(0, avoided)),
      `${avoided > 0 && waited > 0 ? `About ${duration(waited)} saved; ` : ""}${count(total.pauses)} taken, ${count(total.twin_pauses)} without pauseless`,
    ),
    figure(
      "Tokens sent",
      tokens(total.context_tokens),
      `${tokens(total.twin_context_tokens)} without pauseless`,
    ),
    figure(
      "Cache hit rate",
      percent(total.cache_read_tokens, total.context_tokens, 1),
      `Of tokens sent; ${plural(total.cache_misses, "miss", "misses")}`,
    ),
  );
}

/** @param {string} kind @param {Group[]} all @param {(key: string) => string} name */
function groups(kind, all, name) {
  const title = `By ${kind.toLowerCase()}`;
  const rows = all.map((it) => [
    span({ title: it.key }, name(it.key)),
    count(it.requests),
    money(it.dollars),
    savedCell(it),
  ]);
  return card(
    title,
    null,
    grid(
      title,
      [
        [kind, "name"],
        ["Requests", "number"],
        ["Cost", "number"],
        ["Saved", "number"],
      ],
      rows,
    ),
    footnote(all),
  );
}
