// What sessions and their states are called.

import { dotted } from "../lib/format.js";
import { link } from "../lib/route.js";
import { badge } from "../parts/basics.js";

/** @import { Client, Conversation, Label, Summary } from "../lib/types.js" */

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

/** @type {Client[]} */
let clients = [];

/** @param {Client[]} known */
export function setClients(known) {
  clients = known;
}

export const allClients = () => clients;

/** @param {string} id */
export const clientName = (id) => clients.find((client) => client.id === id)?.name ?? id;

/** The text of a session expires before its costs do. @param {Label} label */
export const sessionTitle = ({ name, title, short_id }) => name || title || `Session ${short_id}`;

/** Its repository, branch and agent. @param {Label} label */
export const origin = ({ repository_name, branch, client }) =>
  dotted(repository_name ?? "No repository", branch, clientName(client));

/** @param {Conversation} subagent */
export const subagentTitle = ({ title, agent }) => title ?? `Subagent ${agent}`;

/** @param {string} session @param {string | null} [agent] */
export const sessionLink = (session, agent) => link("sessions", session, agent);
