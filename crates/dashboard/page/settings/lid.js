// Lid mode and the hotspot. Reading their state asks the system, so it is done seldom.

import { post } from "../lib/api.js";
import { ago } from "../lib/format.js";
import { useAction, useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { action, command, notice, pending, prose, said } from "../parts/basics.js";
import { ask } from "../parts/dialog.js";
import { useState } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";
import { Choice } from "./field.js";
import { steps } from "./steps.js";

/** @import { Action } from "../lib/hooks.js" */
/** @import { AwakeStatus, AwakeOutcome, Field, HotspotStatus, Join } from "../lib/types.js" */

const { button, div, form, input, label, p, strong } = tags;

const SELDOM = 15_000;
/** @type {Field} */
const MODE = {
  name: "awake-mode",
  label: "Stay awake",
  help: "A closed laptop in a bag runs hot.",
  choices: [
    ["off", "Off"],
    ["ac", "While plugged in"],
    ["always", "On battery too"],
  ],
};

export function LidPanel() {
  /** @type {{ data?: AwakeStatus, failure?: Error }} */
  const { data, failure } = useLive("/machine/awake", SELDOM);
  const [last, setLast] = useState(/** @type {(AwakeOutcome & { mode: string }) | null} */ (null));
  if (!data) return pending(failure);
  /** @param {string} mode */
  async function turn(mode) {
    setLast(null);
    /** @type {AwakeOutcome} */
    let answer = await post(`/machine/awake/${mode === "off" ? "off" : "on"}`, {
      mode: mode === "off" ? undefined : mode,
    });
    if (answer.outcome === "confirm") {
      const agreed = await ask("Stay awake on battery?", answer.text, "Stay awake");
      if (!agreed) throw new Error("you did not confirm it");
      answer = await post("/machine/awake/on", { mode, confirmed: true });
    }
    setLast({ ...answer, mode });
    if (answer.outcome === "needs-root") throw new Error(answer.text);
  }
  const mode = data.settings.enabled ? data.settings.mode : "off";
  return [
    state(data),
    h(Choice, { field: MODE, value: mode, store: turn }),
    // Each holds only until the mode is changed, here or in a terminal.
    last?.outcome === "needs-root" && mode === "off" && command(last.command),
    said({ result: last?.outcome === "done" && last.mode === mode ? last : {} }),
  ];
}

export function HotspotPanel() {
  /** @type {{ data?: HotspotStatus, failure?: Error }} */
  const { data, failure } = useLive("/machine/hotspot", SELDOM);
  const setting = useAction();
  /** @type {Action<Join>} */
  const test = useAction();
  if (!data) return pending(failure);
  /** @param {Event & { currentTarget: HTMLFormElement }} event */
  function onSubmit(event) {
    event.preventDefault();
    const typed = event.currentTarget;
    const { name, password } = Object.fromEntries(new FormData(typed));
    setting.run(async () => {
      const answer = await post("/machine/hotspot/set", { name, password: password || null });
      for (const secret of typed.querySelectorAll("input"))
        if (secret.type === "password") secret.value = "";
      return answer;
    });
  }
  async function runTest() {
    const text = "This moves the computer to the hotspot, and can take two minutes.";
    if (await ask("Join the hotspot now?", text, "Join"))
      test.run(() => post("/machine/hotspot/test"));
  }
  const join = !test.busy && !test.error && (test.result ?? data.last_join);
  return [
    state(data),
    form(
      { class: "row network", onSubmit },
      label(
        "Network",
        input({ name: "name", required: true, defaultValue: data.settings.name ?? "" }),
      ),
      label(
        "Password",
        input({
          name: "password",
          type: "password",
          autocomplete: "off",
          placeholder:
            data.settings.name === null ? "Goes to the keychain" : "Empty keeps the stored one",
        }),
      ),
      button({ class: "primary" }, "Save"),
    ),
    data.settings.name !== null &&
      div(
        { class: "row" },
        action(test.busy ? "Joining…" : "Test the join", runTest, { disabled: test.busy }),
        action("Turn off", () => setting.run(() => post("/machine/hotspot/off"))),
      ),
    said(setting),
    said({ error: test.error }),
    join && [p({ class: "muted" }, `The last join, ${ago(join.time)}:`), steps(join.steps)],
  ];
}

/** @param {AwakeStatus | HotspotStatus} feature */
const state = ({ state, missing, problems }) => [
  p(strong("Now: "), prose(state)),
  [...new Set([missing, ...problems])].map((text) => text && notice("warn", prose(text))),
];
