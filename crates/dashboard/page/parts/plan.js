// What requests took of a subscription's limits, and what was saved of them.

import { percent, sentence } from "../lib/format.js";
import { tags } from "../lib/html.js";
import { card, grid } from "./basics.js";

/** @import { Amount, PlanUse } from "../lib/types.js" */

const { p, strong } = tags;

/** As `pauseless stats` rounds it. @param {number} part Of 1. */
const share = (part) => percent(part, 1, Math.abs(part) < 0.01 ? 2 : 1).replace("-", "−");

/** @param {string} name @param {Amount | null} amount */
const row = (name, amount) =>
  amount
    ? [name, share(amount.used), share(amount.used + amount.saved), share(amount.saved)]
    : [name, "–", "–", "–"];

/** @param {PlanUse} use @param {{ account: string, about_weights: string }} [source] */
export function planUse({ weighted, five_hour, weekly }, source) {
  const saved = share(Math.abs(weighted.saved) / (weighted.used + weighted.saved || 1));
  const notes = [
    five_hour && weekly
      ? "100% is one period's allowance."
      : "A limit's shares appear once its reading has risen by about 4%.",
    source?.about_weights,
  ];
  return card(
    "Use of your plan",
    source && p({ class: "muted small" }, sentence(source.account)),
    p(
      `pauseless ${weighted.saved < 0 ? "lost" : "saved"} an estimated `,
      strong(saved),
      " of what these requests would have used.",
    ),
    (five_hour || weekly) &&
      grid(
        "Shares of each limit",
        [["Limit"], ["Used", "number"], ["Without", "number"], ["Saved", "number"]],
        [row("Five-hour", five_hour), row("Weekly", weekly)],
      ),
    p({ class: "muted small" }, notes.filter(Boolean).join(" ")),
  );
}
