// A session's summaries, each read only when it is opened.

import { get } from "../lib/api.js";
import { moment, money, tokens } from "../lib/format.js";
import { useAction } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { card, pending, quiet } from "../parts/basics.js";
import { h } from "../vendor/preact.js";
import { stateBadge } from "./labels.js";

/** @import { Summary } from "../lib/types.js" */

const { details, div, pre, span, strong, summary } = tags;

const TRIGGERS = {
  size: "Reached the threshold",
  idle: "Written while idle",
  manual: "You asked for it",
  client: "The agent asked for it",
};

/** @param {string} path @param {Summary[]} all */
export const summaries = (path, all) =>
  card(
    "Summaries",
    null,
    all.length
      ? div(all.map((head) => h(Entry, { key: head.serial, path, head })))
      : quiet("None is stored for this conversation."),
  );

/** @param {{ path: string, head: Summary }} props */
function Entry({ path, head }) {
  const { result, error, busy, run } = useAction();
  const onToggle = () => result || busy || run(() => get(`${path}/summaries/${head.serial}`));
  return details(
    { class: "entry", onToggle },
    summary(
      span(
        strong(`${tokens(head.covered_tokens)} → ${tokens(head.lead_tokens)}`),
        span(
          { class: "muted" },
          `${TRIGGERS[head.trigger]} · ${money(head.dollars)} · ${moment(head.created)}`,
        ),
      ),
      stateBadge(head.state),
    ),
    result
      ? pre({ class: "text", tabIndex: 0 }, result.text)
      : pending(error ? Error(error) : undefined),
  );
}
