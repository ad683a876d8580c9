// Forgetting a session, and saying what stays.

import { post } from "../lib/api.js";
import { useAction } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { action, card, prose, said } from "../parts/basics.js";
import { ask } from "../parts/dialog.js";
import { useState } from "../vendor/hooks.js";
import { sessionLink } from "./labels.js";

/** @import { Forgotten } from "../lib/types.js" */

const { a, div, p } = tags;

/**
 * Asks first. `undefined` if the user would rather not.
 * @param {string} session @param {boolean} [outgrown]
 * @returns {Promise<Forgotten | undefined>}
 */
export async function forget(session, outgrown = false) {
  const text = [
    "Its summaries, archived messages and cost records are deleted, except for what a fork of it shares.",
    "If it goes on, it does so from memory alone. The agent's own transcript stays.",
    outgrown &&
      "It no longer fits the window without its summary, so going on with it will mean a pause.",
  ];
  if (!(await ask("Forget this session?", text.filter(Boolean).join(" "), "Forget it"))) return;
  return post("/forget", { session });
}

/** The gateway's answer, with a button for each fork that keeps something. @param {{ first: Forgotten }} props */
export function Outcome({ first }) {
  const { error, busy, run } = useAction();
  const [{ text, forks }, setLatest] = useState(first);
  /** @param {string} session */
  const forgetFork = (session) =>
    run(async () => {
      const answer = await forget(session);
      if (!answer) return;
      const known = new Set([session, ...answer.forks.map((fork) => fork.session)]);
      const others = forks.filter((fork) => !known.has(fork.session));
      setLatest({ text: answer.text, forks: [...answer.forks, ...others] });
    });
  return card(
    "Forgotten",
    null,
    div(
      { role: "status" },
      text.split("\n").map((line) => p(prose(line))),
    ),
    said({ error }),
    forks.map(({ session, title }) =>
      div(
        { class: "row fork", key: session },
        a({ href: sessionLink(session) }, `${title ?? "Session"} (${session.slice(0, 8)})`),
        action("Forget this fork too", () => forgetFork(session), {
          kind: "careful",
          disabled: busy,
        }),
      ),
    ),
  );
}
