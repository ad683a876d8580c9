// The secondary provider. Its address and key are set up in a terminal, and never reach the page.

import { post } from "../lib/api.js";
import { money } from "../lib/format.js";
import { useAction, useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { action, command, notice, pending, prose, said } from "../parts/basics.js";
import { choice } from "./field.js";
import { steps } from "./steps.js";

const { div, p, strong } = tags;

const MODE = {
  name: "overflow-mode",
  label: "Use the secondary",
  help: "Your conversation goes to that provider, at its prices.",
  choices: { auto: "When a limit is reached", on: "Always", off: "Never" },
};

export function OverflowPanel() {
  /** @type {{ data?: import("../lib/types.js").Overflow, failure?: Error }} */
  const { data, failure } = useLive("/overflow", 2000);
  const forcing = useAction();
  /** @type {import("../lib/hooks.js").Action<import("../lib/types.js").Step[]>} */
  const test = useAction();
  if (!data) return pending(failure);
  const force = (/** @type {string} */ mode) => forcing.run(() => post("/overflow/mode", { mode }));
  const runTest = () => test.run(() => post("/overflow/test"));
  return [
    data.secondary
      ? div(
          { class: "apart notice plain" },
          p(
            strong(data.secondary),
            ` · ${money(data.spent_today)} of ${money(data.daily_cap)} spent today`,
          ),
          action(test.busy ? "Testing…" : "Test the secondary", runTest, { disabled: test.busy }),
        )
      : [
          p("No secondary is set up. That takes a key, so it is done in a terminal:"),
          command("pauseless overflow setup"),
        ],
    data.problem && notice("warn", prose(data.problem)),
    said({ error: test.error }),
    test.result && steps(test.result),
    choice(MODE, data.mode, force, said({ error: forcing.error })),
  ];
}
