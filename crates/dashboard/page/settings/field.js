// One setting. It is stored as soon as it is changed, and a refusal stands beside it.

import { Failure, post } from "../lib/api.js";
import { useAction } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { prose } from "../parts/basics.js";
import { ask } from "../parts/dialog.js";
import { useLayoutEffect, useState } from "../vendor/hooks.js";

/** @import { ComponentChildren } from "preact" */
/** @import { Field, Settings, Value } from "../lib/types.js" */

const { button, div, input, label, option, p, select, textarea } = tags;

const NEEDS_CONFIRMING = 428;

/** @param {{ field: Field, settings: Settings }} props */
export function Setting({ field, settings }) {
  const { name } = field;

  const [draft, setDraft] = useState(/** @type {string | null} */ (null));
  /** @type {import("../lib/hooks.js").Action<{ before: Settings, after: Settings | null }>} */
  const saving = useAction();
  // The answer to a change stands in until the settings have been read again.
  const { values, defaults, absent } =
    (saving.result?.before === settings && saving.result.after) || settings;
  const [value = null, standard = null] = [values[name], defaults[name]];
  const save = (/** @type {string | null} */ value) =>
    saving.run(async () => ({ before: settings, after: await store(name, value) }));
  useLayoutEffect(() => saving.result && setDraft(null), [saving.result]);

  const shared = { id: name, "aria-describedby": `${name}-about`, "aria-invalid": !!saving.error };
  /** @typedef {{ currentTarget: { value: string } }} Typing */
  const typed = {
    ...shared,
    value: draft ?? show(value, field),
    spellcheck: false,
    onInput: (/** @type {Typing} */ event) => setDraft(event.currentTarget.value),
  };
  function control() {
    if (typeof standard === "boolean") {
      const checked = draft === null ? value === true : draft === "true";
      /** @param {{ currentTarget: HTMLInputElement }} event */
      const onChange = async ({ currentTarget }) => {
        setDraft(String(currentTarget.checked));
        await save(String(currentTarget.checked));
        setDraft(null);
      };
      return input({ ...shared, type: "checkbox", role: "switch", checked, onChange });
    }
    const onChange = (/** @type {Typing} */ { currentTarget }) => {
      setDraft(currentTarget.value);
      const text = currentTarget.value.trim();
      const lines = text.split("\n").map((line) => line.trim());
      save(
        text === "" ? null : Array.isArray(standard) ? JSON.stringify(lines.filter(Boolean)) : text,
      );
    };
    if (field.choices) return select({ ...typed, onChange }, options(field.choices));
    if (Array.isArray(standard)) return textarea({ ...typed, rows: 2, onChange });
    return input({ ...typed, type: "text", placeholder: show(standard, field), onChange });
  }
  const reset = button(
    {
      type: "button",
      class: "link",
      "aria-label": `Reset ${field.label}`,
      onClick: () => save(null),
    },
    "Reset",
  );
  const isChanged = JSON.stringify(value) !== JSON.stringify(standard);
  return row(
    field,
    [isChanged && reset, control()],
    saving.error
      ? p({ class: "refusal" }, prose(saving.error.replace(/^cannot set `.*?`: /, "")))
      : [
          saving.result?.after && !saving.busy && draft === null && p({ class: "saved" }, "Saved"),
          absent[name]?.map((folder) =>
            p({ class: "refusal" }, `There is no folder ${folder} at present. Check its spelling.`),
          ),
        ],
  );
}

/**
 * Asks first if the change deletes something. `null` if the user says no.
 * @param {string} name @param {string | null} value @returns {Promise<Settings | null>}
 */
async function store(name, value) {
  try {
    return await post("/settings", { name, value });
  } catch (failure) {
    if (!(failure instanceof Failure) || failure.status !== NEEDS_CONFIRMING) throw failure;
    const agreed = await ask("Delete stored text?", failure.message, "Delete");
    return agreed ? post("/settings", { name, value, confirmed: true }) : null;
  }
}

/** @param {Field} field @param {ComponentChildren} control @param {ComponentChildren} [outcome] */
const row = (field, control, outcome) =>
  div(
    { class: "field", role: "group", "aria-label": `${field.label} setting` },
    label({ for: field.name }, field.label),
    div({ class: "control" }, control),
    div(
      { id: `${field.name}-about` },
      p({ class: "muted" }, prose(field.help)),
      div({ role: "status" }, outcome),
    ),
  );

/**
 * A choice that is an action of its own, and not a plain setting.
 * @param {Field} field @param {string} value @param {(value: string) => void} choose
 * @param {ComponentChildren} [outcome]
 */
export const choice = (field, value, choose, outcome) =>
  row(
    field,
    select(
      { id: field.name, value, onChange: (event) => choose(event.currentTarget.value) },
      options(field.choices ?? {}),
    ),
    outcome,
  );

/** @param {Record<string, string>} choices */
const options = (choices) =>
  Object.entries(choices).map(([value, text]) => option({ value }, text));

/** As the user would type it. @param {Value} value @param {Field} field */
function show(value, { unit }) {
  if (Array.isArray(value)) return value.join("\n");
  if (typeof value !== "number" || !unit) return String(value ?? "");
  /** @type {[number, string][]} */
  const scales =
    unit === "bytes"
      ? [
          [1e9, "GB"],
          [1e6, "MB"],
          [1e3, "kB"],
        ]
      : [
          [1e6, "M"],
          [1e3, "k"],
        ];
  const [scale, suffix] = scales.find(([scale]) => value > 0 && value % scale === 0) ?? [1, ""];
  return `${value / scale}${suffix}`;
}
