// The words that the user has pinned to a session.

import { post } from "../lib/api.js";
import { useAction } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { action, card, said } from "../parts/basics.js";

/** @import { Pin } from "../lib/types.js" */

const { button, form, li, p, span, textarea, ul } = tags;

/** @param {{ session: string, pins: Pin[] }} props */
export function Pins({ session, pins }) {
  const outcome = useAction();
  /** @param {Event & { currentTarget: HTMLFormElement }} event */
  function onSubmit(event) {
    event.preventDefault();
    const fields = event.currentTarget;
    const text = String(new FormData(fields).get("text"));
    outcome.run(async () => {
      const answer = await post("/command", { session, order: "pin", text });
      // A text that was refused stays in the field, so that it can be shortened.
      fields.reset();
      return answer;
    });
  }
  /** @param {Pin} pin */
  function row({ number, text }) {
    const unpin = async () => void (await post("/command", { session, order: "unpin", number }));
    return li(
      { key: number, class: "apart" },
      span({ class: "pin" }, `${number}. ${text}`),
      action("Unpin", () => outcome.run(unpin), { disabled: outcome.busy }),
    );
  }
  return card(
    "Pins",
    null,
    pins.length > 0 && ul({ class: "lines" }, pins.map(row)),
    form(
      { class: "row pinning", onSubmit },
      textarea({
        name: "text",
        rows: 2,
        "aria-label": "Words to pin",
        placeholder: "We use SQS, not Redis.",
      }),
      button({ disabled: outcome.busy }, "Pin"),
    ),
    said(outcome),
    p(
      { class: "muted small" },
      "The model gets a pin as your own words, with each prompt and after every summary. It overrides the summary.",
    ),
  );
}
