// Before any traffic: how to start, and what past sessions would have saved.

import { post } from "../lib/api.js";
import { count, money, percent, plural, tokens } from "../lib/format.js";
import { useAction } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { action, card, command, grid, notice, prose, said } from "../parts/basics.js";
import { isLoss } from "../parts/money.js";
import { allClients, clientName } from "../sessions/labels.js";

/** @import { Comparison, Estimate } from "../lib/types.js" */

const { div, p, strong } = tags;

export function Welcome() {
  /** @type {import("../lib/hooks.js").Action<Estimate>} */
  const estimate = useAction("estimate");
  const label = estimate.busy ? "Replaying…" : "Estimate my past sessions";
  return div(
    { class: "halves" },
    card(
      "Start a session",
      null,
      p(
        { class: "muted" },
        "Nothing has passed through the gateway yet. Start your agent with its command, and the session appears here at once.",
      ),
      allClients().map(({ id, name, program }, index) => {
        // The first is meant wherever none is named.
        const option = index ? ` --agent ${id}` : "";
        return [
          p(strong(name)),
          command(`pauseless run${option}`),
          p({ class: "muted" }, prose(`To have plain \`${program}\` use it from now on:`)),
          command(`pauseless enable${option}`),
        ];
      }),
    ),
    card(
      "What would it have saved?",
      null,
      p(
        { class: "muted" },
        "Replay the transcripts that your agents have kept on this computer, with pauseless and without. Nothing is sent anywhere.",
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
  const verdict =
    difference < 0.005
      ? "Less than a cent's difference"
      : `${money(difference)} (${percent(difference, without, 1)}) ${withIt > without ? "lost" : "saved"}`;
  const parts = [estimate, estimate.subagents];
  const unpriced = parts.reduce((sum, part) => sum + part.unpriced_conversations, 0);
  const models = [...new Set(parts.flatMap((part) => part.unpriced_models))].join(", ");
  const left = [
    unpriced > 0 &&
      `The dollars leave out ${plural(unpriced, "conversation")}, with no known price for ${models}. Set it under \`[models."ID"]\` with \`pauseless config edit\`.`,
    estimate.unread.length > 0 &&
      `All figures leave out ${plural(estimate.unread.length, "file")} that could not be read.`,
  ];
  const agents = Object.entries(estimate.agents).map(
    ([id, { conversations }]) => `${plural(conversations, "session")} of ${clientName(id)}`,
  );
  const tone = isLoss(without - withIt) ? "bad" : "";
  return [
    p({ class: `value ${tone}` }, without ? verdict : "No prices are known"),
    left.map((text) => text && notice("warn", prose(text))),
    grid(
      "Estimate",
      [["Figure"], ["Without", "number"], ["With", "number"]],
      [
        ["Cost of context", ...both("dollars").map((dollars) => money(without ? dollars : null))],
        ["Tokens sent", ...both("context_tokens").map(tokens)],
        ["Pauses", ...both("pauses").map(count)],
      ],
    ),
    p(
      { class: "muted small" },
      prose(
        `From ${agents.join(" and ")}, with their subagents. It prices context alone, at API prices. \`pauseless estimate\` prints the details.`,
      ),
    ),
  ];
}
