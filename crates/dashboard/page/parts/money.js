// Savings and costs, with what they leave out.

import { money, plural } from "../lib/format.js";
import { tags } from "../lib/html.js";
import { figure } from "./basics.js";

/** @typedef {Omit<import("../lib/types.js").Costs, "latest_misses">} Costs */

const { p, span } = tags;

/** One that rounds to no cents is none. @param {number | null} saved */
export const isLoss = (saved) => (saved ?? 0) <= -0.005;

/** @param {number} requests */
export const unpriced = (requests) => `${plural(requests, "request")} with no known price`;

/** @param {Costs} costs @param {string} detail */
export function netSaving({ saved_dollars: saved, unpriced_requests }, detail) {
  const leavesOut = unpriced_requests > 0 && unpriced(unpriced_requests);
  if (saved === null) return figure("Net saving", money(null), "No price is known", { leavesOut });
  return isLoss(saved)
    ? figure("Net loss", money(-saved), detail, { tone: "bad", leavesOut })
    : figure("Net saving", money(saved), detail, {
        tone: saved >= 0.005 ? "good" : undefined,
        leavesOut,
      });
}

/** For a table, which needs a `footnote` too. @param {Costs} costs */
export const savedCell = ({ saved_dollars: saved, unpriced_requests: left }) =>
  span(
    { class: isLoss(saved) ? "loss" : undefined },
    money(saved),
    left > 0 && span({ title: `Leaves out ${unpriced(left)}` }, "*"),
  );

/** @param {Costs[]} rows */
export const footnote = (rows) =>
  rows.some((row) => row.unpriced_requests > 0) &&
  p({ class: "muted small" }, "* The dollars leave out requests with no known price.");
