// The plan's limits, as the upstream last reported them.

import { ago, duration, moment, percent, secondsSince, sentence } from "../lib/format.js";
import { tags } from "../lib/html.js";
import { card, meter, quiet } from "../parts/basics.js";
import { allClients } from "../sessions/labels.js";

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

/** Each limit that is used up, with what becomes of its requests. @param {Overflow} overflow */
export function reachedLimits({ accounts, secondaries, mode, cap_reached, problem }) {
  /** @param {string | null} id */
  function outcome(id) {
    const client = allClients().find((it) => id === null || it.id === id);
    if (mode === "off") return "must wait: overflow is off";
    const secondary = client && secondaries[client.id];
    const ways = [
      ...(client?.overflow?.chain ?? []),
      ...(secondary && !cap_reached ? [secondary] : []),
    ];
    if (ways.length)
      return `${problem ? "are to go" : "go"} to ${ways.join(", then ")}, unless their folder is excluded`;
    return `must wait: ${secondary ? "the daily cap is spent" : `${client?.name} has no secondary`}`;
  }
  return accounts.flatMap(({ label, client, reached }) =>
    reached.map(({ limit, models, resets }) => {
      const until = resets ? ` (${reset(resets)})` : "";
      return `the ${limit} of ${label} is reached${until}, so requests to ${models} ${outcome(client)}`;
    }),
  );
}

/** @param {string} time */
function reset(time) {
  const left = -secondsSince(time);
  return left > 0 ? `resets in ${duration(left)}, ${moment(time)}` : `was reset ${ago(time)}`;
}
