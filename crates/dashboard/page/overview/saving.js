// The net saving, taken apart, and what it assumes.

import { count, money, plural } from "../lib/format.js";
import { tags } from "../lib/html.js";
import { card } from "../parts/basics.js";

/** @import { Overview, Totals } from "../lib/types.js" */

const { dd, details, div, dl, dt, li, summary, ul } = tags;

/** The lines of `pauseless stats`. @param {Totals} totals @returns {[string, string][]} */
export function parts(totals) {
  const less = (/** @type {number | null} */ dollars) => money(dollars && -dollars);
  /** @type {[string, string][]} */
  const handoffs = totals.handoff_dollars ? [["Handoffs", less(totals.handoff_dollars)]] : [];
  /** @type {[string, string][]} */
  const left = totals.unpriced_requests
    ? [["Left out, with no price", plural(totals.unpriced_requests, "request")]]
    : [];
  return [
    ["Context not resent", money(totals.gross_dollars)],
    [`Summaries (${count(totals.summaries)})`, less(totals.summary_dollars)],
    [`Keep-warm reads (${count(totals.keep_warm_reads)})`, less(totals.keep_warm_dollars)],
    ["Extra cache writes", less(totals.extra_write_dollars)],
    ...handoffs,
    ["Net saving", money(totals.saved_dollars)],
    ...left,
  ];
}

/** @param {Overview} overview */
export function saving({ total, assumed_pause_seconds }) {
  const assumptions = [
    "Dollars are at API prices, which a plan does not pay. Its shares of each limit are shown apart.",
    "Each conversation has a baseline without pauseless. It grows as the real one does, pays for its own expired caches, and compacts where its agent would.",
    `Each of the baseline's compactions counts as a pause of ${assumed_pause_seconds} s.`,
    "The baseline does the same work. If the model reads a file again after a summary, the baseline is charged for that too, which flatters the saving.",
    "No saving is claimed for requests that a secondary provider served.",
  ];
  return card(
    "Where the saving comes from",
    null,
    dl(
      { class: "pairs sum" },
      parts(total).map(([name, value]) =>
        div({ class: name === "Net saving" ? "total" : undefined }, dt(name), dd(value)),
      ),
    ),
    details(
      summary("Assumptions behind this estimate"),
      ul(
        { class: "muted bullets" },
        assumptions.map((text) => li(text)),
      ),
    ),
  );
}
