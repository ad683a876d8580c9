// What sessions and their states are called.

import { badge } from "../parts/basics.js";

/** @import { Conversation, Session, Summary } from "../lib/types.js" */

/** @type {Record<Conversation["summary"] | Summary["state"], Parameters<typeof badge>>} */
const STATES = {
  none: ["plain", "Full history"],
  writing: ["info", "Summarising"],
  ready: ["info", "Summary ready"],
  held: ["warn", "Summary held"],
  "in-force": ["good", "Summary in force"],
  restored: ["plain", "History restored"],
  off: ["plain", "Compaction off"],
  declined: ["plain", "Declined"],
  unused: ["plain", "Not needed"],
  earlier: ["plain", "Used earlier"],
};

/** @param {keyof typeof STATES} state */
export const stateBadge = (state) => badge(...STATES[state]);

/** The text of a session expires before its costs do. @param {Session} session */
export const sessionTitle = ({ main, session }) => main?.title ?? `Session ${session.slice(0, 8)}`;

/** @param {Conversation} subagent */
export const subagentTitle = ({ title, agent }) => title ?? `Subagent ${agent}`;

/** @param {string} session @param {string | null} [agent] */
export const sessionLink = (session, agent) =>
  `#/sessions/${(agent ? [session, agent] : [session]).map(encodeURIComponent).join("/")}`;
