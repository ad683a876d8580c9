// The plan's limits, as the upstream last reported them.

import { ago, duration, moment, percent, secondsSince, sentence } from "../lib/format.js";
import { tags } from "../lib/html.js";
import { card, meter, quiet } from "../parts/basics.js";

/** @import { Overflow } from "../lib/types.js" */

const { div, p, span, strong } = tags;

/** @param {Overflow | undefined} overflow */
export function limits(overflow) {
  const plans = overflow?.accounts.filter((account) => account.allowances.length) ?? [];
  const shown = plans.map(({ label, seen, allowances }) => [
    allowances.map(({ name, used, resets }) =>
      div(
        { class: "limit" },
        p({ class: "apart" }, span(`${sentence(name)} limit`), strong(`${percent(used, 1)} used`)),
        meter(used, used >= 1 ? "bad" : used >= 0.8 ? "warn" : "good"),
        resets && p({ class: "muted" }, sentence(reset(resets))),
      ),
    ),
    p({ class: "muted small" }, `${sentence(label)}, as reported ${ago(seen)}`),
  ]);
  return card(
    "Plan limits",
    null,
    plans.length
      ? shown
      : quiet("They appear with a subscription's next reply. An API key has none."),
  );
}

/** @param {string} time */
export function reset(time) {
  const left = -secondsSince(time);
  return left > 0 ? `resets in ${duration(left)}, ${moment(time)}` : `was reset ${ago(time)}`;
}
