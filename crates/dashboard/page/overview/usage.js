// Where the money or the plan's limit went: the report of `pauseless usage`.

import { post, query } from "../lib/api.js";
import { clock, duration, moment, money, percent, plural, sentence } from "../lib/format.js";
import { useAction, useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { useKept } from "../lib/kept.js";
import { card, command, grid, notice, pending, quiet, said } from "../parts/basics.js";
import { unpriced } from "../parts/money.js";
import { sessionLink, sessionTitle } from "../sessions/labels.js";
import { h } from "../vendor/preact.js";
import { amountText, Causes, isInShares, shareText } from "./causes.js";

/** @import { Advice, Label, Pace, UsageAmount, UsageReport } from "../lib/types.js" */

const { a, button, div, h3, p, span, strong } = tags;

const TITLE = "Where it went";
const SHOWN = 3;
/** No days mean a plan's five-hour period, or today on a key. @type {[days: number, label: string][]} */
const SPANS = [
  [0, "Current"],
  [7, "Week"],
  [30, "Month"],
];

/** The report from the ledger, which stays current. */
export function Usage() {
  const [days, setDays] = useKept("usage days", 0);
  /** @type {import("../lib/hooks.js").Live<UsageReport>} */
  const { data, failure, isStale } = useLive(route(days), 3000);
  return card(
    TITLE,
    spans(days, setDays),
    failure || !data
      ? pending(failure)
      : div({ class: "column", "aria-busy": isStale }, contents(data)),
  );
}

/** The report from the agents' transcripts, which are read only when the user asks. */
export function PastUsage() {
  const [days, setDays] = useKept("past usage days", -1);
  /** @type {import("../lib/hooks.js").Action<UsageReport>} */
  const reading = useAction("past usage");
  function read(/** @type {number} */ chosen) {
    setDays(chosen);
    reading.run(() => post(route(chosen)));
  }
  const offer = reading.busy
    ? "Reading…"
    : "Choose a period to see what your agents' own transcripts show. Nothing is sent anywhere.";
  return card(
    TITLE,
    spans(days, read),
    reading.result ? contents(reading.result) : p({ class: "muted" }, offer),
    said({ error: reading.error }),
  );
}

/** @param {number} days */
const route = (days) => `/usage${query({ days: days || null })}`;

/** @param {number} chosen @param {(days: number) => void} choose */
const spans = (chosen, choose) =>
  div(
    { class: "tabs", role: "group", "aria-label": "Period of use" },
    SPANS.map(([days, label]) =>
      button(
        { type: "button", "aria-pressed": days === chosen, onClick: () => choose(days) },
        label,
      ),
    ),
  );

/** @param {UsageReport} report */
function contents(report) {
  const { total, limit, plan, period, remedies } = report;
  const paces = report.pace.map(pace);
  const when = period.kind === "today" ? "today" : `since ${moment(period.since)}`;
  if (!total.requests) return [quiet(`No request ${when}.`), paces];
  const spent = limit
    ? `${percent(total.share, 1, 1)} of the ${limit} limit`
    : `${money(total.unpriced_requests < total.requests ? total.dollars : null)}${plan ? " at API prices" : ""}`;
  return [
    div(
      { class: "outlook" },
      p(strong(spent), ` ${when}, in ${plural(total.requests, "request")}.`),
      paces,
    ),
    div({ class: "usage" }, div({ class: "column" }, h(Causes, { report })), causeTable(report)),
    div({ class: "usage" }, dearestEvents(report), dearestSessions(report)),
    remedies.length > 0 && [
      h3("What would have saved most, as estimates that overlap"),
      div(
        { class: "remedies" },
        remedies.map((advice) => remedy(advice, report)),
      ),
    ],
    p({ class: "muted small" }, notes(report)),
  ];
}

/** @param {Pace} pace */
function pace({ limit, used, resets, outlook, reached_at, used_at_reset }) {
  const time = limit === "weekly" ? moment : clock;
  const state = `The ${limit} limit is ${percent(used, 1)} used.`;
  if (reached_at) {
    const early = duration((Date.parse(resets) - Date.parse(reached_at)) / 1000);
    return notice(
      "warn",
      `${state} At this pace it is reached at ${time(reached_at)}, ${early} before its reset.`,
    );
  }
  const texts = /** @type {Record<string, string>} */ ({
    reset: `The ${limit} limit was reset at ${moment(resets)}.`,
    reached: `The ${limit} limit is reached, and resets at ${time(resets)}.`,
    lasts: `${state} At this pace it lasts, with ${percent(used_at_reset, 1)} used at its reset at ${time(resets)}.`,
  });
  return p({ class: "muted" }, texts[outlook] ?? `${state} It is too early to tell the pace.`);
}

/** @param {UsageReport} report */
function causeTable(report) {
  const { by_cause, unseen, is_weighted } = report;
  const inShares = isInShares(report);
  /** @param {UsageAmount} amount */
  const cells = (amount) => [amountText(amount, report), percent(amount.part, 1)];
  const rows = by_cause.map((it) => [
    span(span({ class: `key cause-${it.group}` }), it.name),
    ...cells(it),
  ]);
  if (unseen && inShares) rows.push(["Not seen here", shareText(unseen.share), ""]);
  return grid(
    "By cause",
    [
      ["Cause", "name"],
      [inShares ? "Of the limit" : "Cost", "number"],
      [is_weighted ? "Of plan use" : "Part", "number"],
    ],
    rows,
  );
}

/** Only the ledger's sessions have a page. @param {Label} label @param {UsageReport} report */
const sessionName = (label, { source }) =>
  source === "ledger"
    ? a({ href: sessionLink(label.session) }, sessionTitle(label))
    : sessionTitle(label);

/** @param {UsageReport} report */
const dearestSessions = (report) =>
  grid(
    "Dearest sessions",
    [
      ["Dearest sessions", "name"],
      ["Requests", "number"],
      ["Use", "number"],
    ],
    report.sessions
      .slice(0, SHOWN)
      .map((it) => [sessionName(it.label, report), it.requests, amountText(it, report)]),
  );

/** @param {UsageReport} report */
const dearestEvents = (report) =>
  grid(
    "Dearest events",
    [
      ["Dearest events", "name"],
      ["When", "when"],
      ["Use", "number"],
    ],
    report.events
      .slice(0, SHOWN)
      .map((it) => [
        div(div(sentence(it.text)), div({ class: "muted small" }, sessionName(it.label, report))),
        moment(it.time),
        amountText(it, report),
      ]),
  );

/** @param {Advice} advice @param {UsageReport} report */
function remedy({ text, gain, is_upper_bound, command: line }, { plan }) {
  const inPlan = gain.share
    ? `${shareText(gain.share)} of the limit`
    : `${percent(gain.part, 1)} of the plan use`;
  const saved = `${is_upper_bound ? "up to" : "about"} ${plan ? inPlan : money(gain.dollars)}`;
  return div(p(`${text}: `, strong(saved)), command(line));
}

/** What the figures rest on, and what they leave out. @param {UsageReport} report */
const notes = ({ source, plan, limit, unseen, total }) =>
  [
    source === "transcripts" &&
      "From the agents' transcripts, which lack their auxiliary requests.",
    plan && limit && `Shares are estimates, for your ${plan}.`,
    plan &&
      !limit &&
      "Shares of the limit appear once pauseless has seen its reading rise by about 4%.",
    unseen &&
      `About ${percent(unseen.share, 1)} of the ${unseen.limit} limit was not seen here: other devices, or sessions without pauseless.`,
    total.dollars_paid_otherwise > 0 &&
      `${plan ? "A key or another plan" : "A plan"} paid ${money(total.dollars_paid_otherwise)} of the dollars, which the ${plan ? "shares and " : ""}remedies leave out.`,
    total.unpriced_requests > 0 && `This leaves out ${unpriced(total.unpriced_requests)}.`,
  ]
    .filter(Boolean)
    .join(" ");
