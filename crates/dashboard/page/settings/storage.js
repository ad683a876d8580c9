// The text that is left on the disk once storage is off.

import { post } from "../lib/api.js";
import { plural } from "../lib/format.js";
import { useAction } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { action, card, said } from "../parts/basics.js";
import { ask } from "../parts/dialog.js";

const { div, p } = tags;

/** @param {{ settings: import("../lib/types.js").Settings }} props */
export function LeftOnDisk({ settings: { values, sessions_on_disk: left } }) {
  const outcome = useAction();
  if (values["storage.enabled"]) return null;
  async function clear() {
    const text =
      "Every summary and archived message is deleted from the disk. Open sessions keep theirs in memory.";
    if (await ask("Delete the text on disk?", text, "Delete it")) {
      await outcome.run(() => post("/forget", "disk"));
    }
  }
  const sessions = left === null ? "earlier sessions may be" : `${plural(left, "session")} is`;
  return card(
    "Text on disk",
    null,
    p(
      left === 0
        ? "No conversation text is on the disk."
        : `The text of ${sessions} still on the disk.`,
    ),
    said(outcome),
    left !== 0 &&
      div(
        { class: "row" },
        action("Delete the text", clear, { kind: "careful", disabled: outcome.busy }),
      ),
  );
}
