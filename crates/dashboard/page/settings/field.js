// One setting. It is stored when the user is done with it, and says whether it was.

import { Failure, post } from "../lib/api.js";
import { tags } from "../lib/html.js";
import { prose, withCode } from "../parts/basics.js";
import { ask } from "../parts/dialog.js";
import { useRef, useState } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";
import { useEdit } from "./edits.js";

/** @import { ComponentChildren } from "preact" */
/** @import { Field, Settings } from "../lib/types.js" */
/** @typedef {Settings["values"][string]} Value */
/** @typedef {ReturnType<typeof useEdit>} Editing */

const { button, div, input, label, option, p, select, textarea } = tags;

const NEEDS_CONFIRMING = 428;

/** @param {{ field: Field, settings: Settings }} props */
export function Setting({ field, settings }) {
  const { name } = field;
  const editing = useEdit(field);
  const { edit, setEdit, save } = editing;
  const [saved, setSaved] = useState(
    /** @type {{ before: Settings, after: Settings } | null} */ (null),
  );
  // The answer to a change stands in until the settings have been read again.
  const { values, written, defaults, absent } = saved?.before === settings ? saved.after : settings;
  const [value = null, standard = null] = [values[name], defaults[name]];
  const storing = (/** @type {string | null} */ text) => async () =>
    setSaved({ before: settings, after: await store(field, text) });

  function control() {
    if (field.choices) {
      const choose = (/** @type {string} */ chosen) => save(chosen, storing(chosen));
      return h(Menu, { field, value: String(value), editing, choose });
    }
    if (typeof standard === "boolean") {
      return input({
        ...described(field, editing),
        type: "checkbox",
        role: "switch",
        checked: (edit?.draft ?? String(value)) === "true",
        onChange: ({ currentTarget: { checked } }) => save(`${checked}`, storing(`${checked}`)),
      });
    }
    const isList = Array.isArray(standard);
    function saveDraft() {
      if (edit?.draft === undefined || edit.busy) return;
      const text = edit.draft.trim();
      const lines = text.split("\n").map((line) => line.trim());
      const stored = isList ? JSON.stringify(lines.filter(Boolean)) : text;
      save(edit.draft, storing(text === "" ? null : stored), true);
    }
    const typed = {
      ...described(field, editing),
      value: edit?.draft ?? show(written[name] ?? null, field),
      spellcheck: false,
      onInput: (/** @type {{ currentTarget: { value: string } }} */ event) =>
        setEdit({ draft: event.currentTarget.value }),
      // A look at another window leaves the text half typed.
      onBlur: () => document.hasFocus() && !edit?.refusal && saveDraft(),
      onKeyDown(/** @type {KeyboardEvent} */ { key, isComposing }) {
        if (isComposing) return;
        if (key === "Enter" && !isList) saveDraft();
        if (key === "Escape") setEdit(undefined);
      },
    };
    return isList
      ? textarea({ ...typed, rows: 2 })
      : input({ ...typed, type: "text", placeholder: show(standard, field) });
  }
  const reset = button(
    {
      type: "button",
      class: "link",
      "aria-label": `Reset ${field.label}`,
      onClick: () => save(undefined, storing(null)),
    },
    "Reset",
  );
  const isSame = (/** @type {Value | undefined} */ other) =>
    JSON.stringify(value) === JSON.stringify(other ?? null);
  return row(
    field,
    [!isSame(standard) && reset, control()],
    [
      outcome(editing, saved !== null && isSame(saved.after.values[name]), Array.isArray(standard)),
      !edit &&
        absent[name]?.map((folder) =>
          p({ class: "refusal" }, `There is no folder ${folder} at present. Check its spelling.`),
        ),
    ],
  );
}

/**
 * A choice that is an action of its own, and not a plain setting.
 * @param {{ field: Field, value: string, store: (value: string) => Promise<unknown> }} props
 * `store` throws unless it has stored the choice.
 */
export function Choice({ field, value, store }) {
  const editing = useEdit(field);
  const [saved, setSaved] = useState(/** @type {string | null} */ (null));
  const choose = (/** @type {string} */ chosen) =>
    editing.save(chosen, () => store(chosen).then(() => setSaved(chosen)));
  return row(field, h(Menu, { field, value, editing, choose }), outcome(editing, saved === value));
}

/**
 * An arrow key changes a closed menu at each step. Such a choice waits for Enter, so that the
 * values on the way are never in force.
 * @param {{ field: Field, value: string, editing: Editing, choose: (value: string) => void }} props
 */
function Menu({ field, value, editing, choose }) {
  const { edit, setEdit } = editing;
  const isKeyDown = useRef(false);
  const noteKey = (/** @type {boolean} */ isDown) => () => {
    isKeyDown.current = isDown;
  };
  const waiting = edit?.busy ? undefined : edit?.draft;
  return select(
    {
      ...described(field, editing),
      value: edit?.draft ?? value,
      onKeyDown(event) {
        // These two open the menu, and a choice made there is final.
        isKeyDown.current = event.key !== "Enter" && event.key !== " ";
        if (event.key === "Escape") setEdit(undefined);
        if (event.key !== "Enter" || waiting === undefined) return;
        event.preventDefault();
        choose(waiting);
      },
      onKeyUp: noteKey(false),
      onPointerDown: noteKey(false),
      onBlur: noteKey(false),
      onChange({ currentTarget: { value: chosen } }) {
        if (isKeyDown.current) setEdit(chosen === value ? undefined : { draft: chosen });
        else choose(chosen);
      },
    },
    field.choices?.map(([value, text]) => option({ value }, text)),
  );
}

/** @param {Field} field @param {Editing} editing */
const described = ({ name }, { edit }) => ({
  id: name,
  "aria-describedby": `${name}-about`,
  "aria-invalid": edit?.isInvalid ?? false,
});

/** @param {Editing} editing @param {boolean} isSaved */
function outcome({ edit }, isSaved, isList = false) {
  if (!edit) return isSaved && p({ class: "saved" }, "Saved");
  if (edit.refusal) return p({ class: "refusal" }, "Not saved: ", withCode(edit.refusal));
  const how = isList ? "Leaving the field" : "Enter";
  return p(
    { class: "unsaved" },
    edit.busy ? "Saving…" : `${how} saves this, and Escape undoes it.`,
  );
}

/** Asks first if the change deletes something. @param {Field} field @param {string | null} value @returns {Promise<Settings>} */
async function store({ name, label }, value) {
  try {
    return await post("/settings", { name, value });
  } catch (failure) {
    if (!(failure instanceof Failure) || failure.status !== NEEDS_CONFIRMING) throw failure;
    const text = `You have lowered “${label}”. ${failure.message}`;
    if (await ask("Delete stored text?", text, "Delete")) {
      return post("/settings", { name, value, confirmed: true });
    }
    throw new Error("it deletes stored text, which you did not confirm");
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
