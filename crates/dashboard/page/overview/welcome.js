// Before any traffic: how to start, and what past sessions would have saved.

import { post } from "../lib/api.js";
import { count, money, percent, plural, tokens } from "../lib/format.js";
import { useAction } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { action, card, command, grid, prose, said } from "../parts/basics.js";

/** @import { Comparison, Estimate } from "../lib/types.js" */

const { div, p } = tags;

export function Welcome() {
  /** @type {import("../lib/hooks.js").Action<Estimate>} */
  const estimate = useAction();
  const label = estimate.busy ? "Replaying…" : "Estimate my past sessions";
  return div(
    { class: "halves" },
    card(
      "Start a session",
      null,
      p(
        { class: "muted" },
        "Nothing has passed through the gateway yet. Start Claude Code with this command, and the session appears here at once.",
      ),
      command("pauseless run"),
      p({ class: "muted" }, prose("To have plain `claude` use it from now on:")),
      command("pauseless enable"),
    ),
    card(
      "What would it have saved?",
      null,
      p(
        { class: "muted" },
        "Replay the transcripts that Claude Code has kept on this machine, with pauseless and without. Nothing is sent anywhere.",
      ),
      div(
        action(label, () => estimate.run(() => post("/estimate")), {
          kind: "primary",
          disabled: estimate.busy,
        }),
      ),
      said({ error: estimate.error }),
      estimate.result && result(estimate.result),
    ),
  );
}

/** @param {Estimate} estimate */
function result(estimate) {
  /** @param {keyof Comparison["with"]} name */
  const both = (name) =>
    /** @type {const} */ (["without", "with"]).map(
      (side) => (estimate[side][name] ?? 0) + (estimate.subagents[side][name] ?? 0),
    );
  const [without = 0, withIt = 0] = both("dollars");
  const difference = Math.abs(without - withIt);
  const verdict = `${money(difference)} (${percent(difference, without, 1)}) ${withIt > without ? "lost" : "saved"}`;
  return [
    p({ class: "value" }, without ? verdict : "No prices are known"),
    grid(
      "Estimate",
      [[plural(estimate.conversations, "session")], ["Without", "number"], ["With", "number"]],
      [
        ["Cost of context", ...both("dollars").map(money)],
        ["Tokens sent", ...both("context_tokens").map(tokens)],
        ["Pauses", ...both("pauses").map(count)],
      ],
    ),
    p(
      { class: "muted small" },
      prose(
        "An estimate at API prices, subagents included. `pauseless estimate` prints the details.",
      ),
    ),
  ];
}
