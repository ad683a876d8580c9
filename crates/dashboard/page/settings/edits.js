// Changes that are not stored: typed, on their way, or refused. They outlast their section's view,
// so that none is lost without a word.

import { tags } from "../lib/html.js";
import { keep, kept, useKept } from "../lib/kept.js";
import { currentRoute, link } from "../lib/route.js";
import { action, notice, withCode } from "../parts/basics.js";
import { useLayoutEffect, useState } from "../vendor/hooks.js";

/** @import { Field } from "../lib/types.js" */
/** @typedef {{ draft?: string, busy?: boolean, refusal?: string, isInvalid?: boolean }} Edit */
/** @typedef {Record<string, Edit & { label: string, address: string } | undefined>} Edits */

const { a, div, p, strong } = tags;

const all = () => kept("edits", /** @type {Edits} */ ({}));

/** @param {string} name @param {Edits[string]} edit */
const put = (name, edit) => keep("edits", { ...all(), [name]: edit });

/** @param {Field} field */
export function useEdit({ name, label }) {
  useKept("edits", {});
  const [address] = useState(() => link(...currentRoute()));
  // A menu or a switch has gone back to its value, so its refusal is done with once it was seen.
  useLayoutEffect(
    () => () => {
      const edit = all()[name];
      if (edit?.refusal && edit.draft === undefined) put(name, undefined);
    },
    [name],
  );
  const setEdit = (/** @type {Edit | undefined} */ edit) =>
    put(name, edit && { ...edit, label, address });
  /**
   * @param {string | undefined} draft What the control shows meanwhile.
   * @param {() => Promise<unknown>} store It throws unless it has stored the change.
   * @param {boolean} isTyped Typed text stays after a refusal, to be mended.
   */
  async function save(draft, store, isTyped = false) {
    setEdit({ draft, busy: true });
    const own = all()[name];
    const refused = await store().then(
      () => undefined,
      (/** @type {Error} */ { message }) => {
        const refusal = message.replace(/^cannot set `.*?`: /, "");
        // Any other refusal is no fault of the value.
        return { draft: isTyped ? draft : undefined, refusal, isInvalid: refusal !== message };
      },
    );
    if (all()[name] === own) setEdit(refused);
  }
  return { edit: /** @type {Edit | undefined} */ (all()[name]), setEdit, save };
}

/** Those of the sections that are not shown. */
export function Unsaved() {
  useKept("edits", {});
  const here = link(...currentRoute());
  return Object.entries(all()).map(([name, edit]) => {
    if (!edit || edit.busy || edit.address === here) return null;
    const why = edit.refusal ? withCode(`: ${edit.refusal.replace(/\.$/, "")}`) : "";
    return div(
      { role: "alert", key: name },
      notice(
        "bad",
        div(
          { class: "apart" },
          p(strong(edit.label), " is not saved", why, ". ", a({ href: edit.address }, "Go to it")),
          action("Discard", () => put(name, undefined)),
        ),
      ),
    );
  });
}
