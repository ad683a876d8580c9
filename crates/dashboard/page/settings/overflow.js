// Each agent's secondary provider. Its address and key are set up in a terminal, and never reach the page.

import { post, query } from "../lib/api.js";
import { money } from "../lib/format.js";
import { useAction, useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { reachedLimits } from "../overview/limits.js";
import { action, command, notice, pending, prose, said } from "../parts/basics.js";
import { allClients } from "../sessions/labels.js";
import { h } from "../vendor/preact.js";
import { Choice } from "./field.js";
import { steps } from "./steps.js";

/** @import { Client, Overflow, Check } from "../lib/types.js" */

const { div, p, strong } = tags;

/** @type {import("../lib/types.js").Field} */
const MODE = {
  name: "overflow-mode",
  label: "Use the secondary",
  help: "Your conversation goes to that provider, at its prices.",
  choices: [
    ["auto", "When a limit is reached"],
    ["on", "Always"],
    ["off", "Never"],
  ],
};

export function OverflowPanel() {
  /** @type {{ data?: Overflow, failure?: Error }} */
  const { data, failure } = useLive("/overflow", 2000);
  if (!data) return pending(failure);
  const { secondaries, spent_today, daily_cap, problem, mode } = data;
  const store = (/** @type {string} */ mode) => post("/overflow/mode", { mode });
  const names = Object.values(secondaries);
  return [
    reachedLimits(data).map((text) => notice("warn", prose(text))),
    problem && notice("warn", prose(problem)),
    allClients().map((client) => {
      const secondary = secondaries[client.id];
      return secondary
        ? h(Secondary, { key: `${client.id} ${secondary}`, client, secondary })
        : setup(client);
    }),
    names.length > 0 &&
      p(
        { class: "muted" },
        `An estimated ${money(spent_today)} of ${money(daily_cap)} is spent today.`,
      ),
    // A refusal for want of a secondary ends with that want.
    h(Choice, { key: `mode of ${names}`, field: MODE, value: mode, store }),
  ];
}

/** @param {Client} client */
function setup({ name, overflow }) {
  if (!overflow) return p(strong(name), " cannot overflow.");
  const { setup, presets } = overflow;
  const offer = presets.length
    ? `It can be ${presets.join(", ")}, or any compatible endpoint.`
    : "It would be the same model on an API key.";
  return [p(strong(name), ` has no secondary. ${offer} Set it up in a terminal:`), command(setup)];
}

/** @param {{ client: Client, secondary: string }} props */
function Secondary({ client: { id, name }, secondary }) {
  /** @type {import("../lib/hooks.js").Action<Check[]>} */
  const { result, error, busy, run } = useAction();
  const test = () => run(() => post(`/overflow/test${query({ agent: id })}`));
  return [
    div(
      { class: "apart" },
      p(strong(name), ` has ${secondary} as its secondary.`),
      action(busy ? "Testing…" : `Test it for ${name}`, test, { disabled: busy }),
    ),
    said({
      error,
      result: busy ? { text: "Waiting for two short replies. They count against the cap." } : {},
    }),
    result && steps(result),
  ];
}
