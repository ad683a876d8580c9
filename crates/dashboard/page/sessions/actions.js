// What can be asked of the conversation that is shown, and how that stands.

import { post } from "../lib/api.js";
import { ago } from "../lib/format.js";
import { tags } from "../lib/html.js";
import { action, notice, prose } from "../parts/basics.js";

/** @import { Action } from "../lib/hooks.js" */
/** @import { Conversation, SessionDetail, Shown } from "../lib/types.js" */
/** @typedef {SessionDetail & { shown: Shown }} ConversationDetail The page always asks for one conversation. */
/** @typedef {{ text?: string, isError?: boolean, order: string, moment: string }} Answered */

const { div } = tags;

/** What the gateway says of an order holds for one conversation, until its next request. @param {ConversationDetail} detail */
const momentOf = ({ shown }) => `${shown.agent} ${shown.costs.requests}`;

/** @param {ConversationDetail} detail @param {Conversation} conversation @param {Action<Answered>} outcome */
export function orders(detail, { agent, summary }, { run, busy }) {
  const moment = momentOf(detail);
  /** @param {string} label @param {string} order */
  const button = (label, order, isPossible = true) => {
    const send = () =>
      post("/command", { session: detail.session, agent, order }).then(
        ({ text }) => ({ text, order, moment }),
        ({ message }) => ({ text: message, isError: true, order, moment }),
      );
    return action(label, () => run(send), { disabled: busy || !isPossible });
  };
  const isSummarised = detail.summaries.some(({ state }) => state === "in-force");
  return [
    summary === "held" && button("Decline summary", "decline"),
    button("Compact now", "compact", summary !== "writing" && summary !== "ready"),
    button("Restore history", "restore", isSummarised && summary !== "restored"),
  ];
}

/**
 * A summary's progress is read from the gateway each time, and not from the answer that began it.
 * @param {ConversationDetail} detail @param {Conversation} conversation @param {Answered} [answer]
 */
export function progress(detail, { summary }, answer) {
  const { failure, summary_wanted } = detail.shown;
  const next =
    summary === "writing"
      ? "A summary is being written. The first request after it is ready carries it."
      : summary === "ready"
        ? "A summary is ready. The next request carries it."
        : summary_wanted && "A summary starts with this conversation's next request.";
  const isCurrent = answer?.moment === momentOf(detail);
  return div(
    { role: "status", class: "said column" },
    failure && notice("bad", prose(failure.text), ` (${ago(failure.time)})`),
    isCurrent && answer.isError && notice("bad", prose(answer.text ?? "")),
    next
      ? notice("info", next)
      : isCurrent &&
          !answer.isError &&
          answer.order !== "compact" &&
          notice("info", prose(answer.text ?? "")),
  );
}
