// The requests that did not find the one before them in the cache.

import { count, moment, money, plural, tokens } from "../lib/format.js";
import { tags } from "../lib/html.js";
import { card, grid, quiet } from "../parts/basics.js";

/** @import { Costs, Miss } from "../lib/types.js" */

const { span } = tags;

/** @type {Record<Miss, string>} */
const REASONS = {
  first: "The conversation began",
  expired: "The cache had expired while the session was idle",
  swap: "A swap or a restore changed the history",
  "head-changed": "The model, the system prompt or the tools changed",
  "history-changed": "The agent rewound or compacted its history",
  overflow: "Overflow moved it to another provider, with a cache of its own",
  secondary: "The secondary reported little or nothing as cached",
  unexplained: "Nothing in the request explains it",
};

/** @param {Costs} costs */
export function misses({ requests, cache_misses, latest_misses }) {
  const rows = latest_misses.map(({ started, miss, context, cache_read, dollars }) => [
    moment(started),
    miss && REASONS[miss],
    tokens(context - cache_read),
    money(dollars),
  ]);
  const some = rows.length < cache_misses ? `The last ${count(rows.length)} of ` : "";
  return card(
    "Cache misses",
    cache_misses > 0 &&
      span({ class: "muted" }, `${some}${count(cache_misses)} in ${plural(requests, "request")}`),
    rows.length
      ? grid(
          "Cache misses",
          [["When", "when"], ["Why"], ["Uncached", "number"], ["Cost", "number"]],
          rows.reverse(),
        )
      : quiet(
          requests > 1
            ? "Every request found the one before it in the cache."
            : "A miss can be told from the second request on.",
        ),
  );
}
