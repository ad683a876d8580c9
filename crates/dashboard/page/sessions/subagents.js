// Choosing among a session's conversations, however many there are.

import { ago, count, plural, tokens } from "../lib/format.js";
import { tags } from "../lib/html.js";
import { grid, quiet, tabs } from "../parts/basics.js";
import { useState } from "../vendor/hooks.js";
import { sessionLink, stateBadge, subagentTitle } from "./labels.js";

/** @import { Conversation } from "../lib/types.js" */

const { a, details, div, input, summary } = tags;

const MAX_TABS = 3;

/** @param {{ id: string, agent: string | null, subagents: Conversation[] }} props */
export function Conversations({ id, agent, subagents }) {
  const [isOpen, setOpen] = useState(false);
  const [words, setWords] = useState("");
  const areMany = subagents.length > MAX_TABS;
  /** @type {(subagent: Conversation) => [string, string, boolean]} */
  const tab = (it) => [sessionLink(id, it.agent), subagentTitle(it), it.agent === agent];
  const chooser = tabs("Conversation", [
    [sessionLink(id), "Main conversation", !agent],
    ...subagents.filter((it) => !areMany || it.agent === agent).map(tab),
  ]);
  if (!areMany) return chooser;

  const wanted = words.toLowerCase().split(/\s+/);
  const rows = (isOpen ? subagents : [])
    .filter((it) => wanted.every((word) => subagentTitle(it).toLowerCase().includes(word)))
    .reverse()
    .map((it) => [
      a({ href: sessionLink(id, it.agent), onClick: () => setOpen(false) }, subagentTitle(it)),
      stateBadge(it.summary),
      tokens(it.sent_tokens),
      ago(it.last_used),
    ]);
  return div(
    { class: "conversations" },
    chooser,
    details(
      { open: isOpen, onToggle: (event) => setOpen(event.currentTarget.open) },
      summary(plural(subagents.length, "subagent")),
      div(
        { class: "card" },
        input({
          type: "search",
          "aria-label": "Filter subagents",
          placeholder: `Filter ${count(subagents.length)} subagents by their task`,
          onInput: (event) => setWords(event.currentTarget.value),
        }),
        rows.length
          ? grid(
              "Subagents",
              [
                ["Task", "name"],
                ["State", "wide"],
                ["Context", "number"],
                ["Last used", "when wide"],
              ],
              rows,
            )
          : quiet("No subagent matches."),
      ),
    ),
  );
}
