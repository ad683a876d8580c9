// The words for each setting. The gateway decides which the page may change, and checks the values.

/** @import { Field } from "../lib/types.js" */

/** @type {Field[]} */
export const COMPACTION = [
  {
    name: "compaction.enabled",
    label: "Compact in the background",
    help: "Off, no new summary is written. Those in force stay.",
  },
  {
    name: "compaction.threshold",
    label: "Threshold",
    unit: "tokens",
    help: "The context at which a summary starts, such as `400k`. `auto` is the size at which it pays for itself.",
  },
  {
    name: "compaction.min_interval",
    label: "Least time between summaries",
    help: "Such as `30m`. It yields when the window is near.",
  },
  {
    name: "compaction.verbatim",
    label: "Your words kept verbatim",
    unit: "tokens",
    help: "The tokens of your own prompts that are carried beside a summary. With the model's replies, the dialogue takes up to two and a half times as many.",
  },
  {
    name: "compaction.instructions",
    label: "Instructions for every summary",
    help: "Such as `List each ticket number, and every command that failed.`",
  },
  {
    name: "compaction.form",
    label: "Form of a summary",
    choices: { auto: "Signed where possible", text: "Always text" },
    help: "A signed summary keeps the model's recent thinking valid. Codex gets text.",
  },
  {
    name: "compaction.notices",
    label: "Notices in the agent",
    choices: { true: "Swaps and failures", all: "Every step, subagents too", false: "None" },
    help: "Lines in the session, which the model never sees. Overflow is announced at every level.",
  },
  {
    name: "compaction.status_line",
    label: "Status line",
    help: "In Claude Code, shown by `pauseless run` if you have none of your own.",
  },
  {
    name: "compaction.exclude",
    label: "Excluded folders",
    help: "One whole path on each line, such as `~/work`. No summary is written there or below.",
  },
];

/** @type {Field[]} */
export const IDLE = [
  {
    name: "idle.mode",
    label: "When a session is idle",
    choices: {
      auto: "Keep warm, then summarise",
      ask: "The same, but ask me",
      "warm-only": "Only keep warm",
      off: "Do nothing",
    },
    help: "An idle summary is used only if the cache has expired when you return.",
  },
  {
    name: "idle.keep_warm",
    label: "Keep-warm reads",
    help: "How many in one idle period. `auto` goes on while your return is likely enough to pay for it.",
  },
  {
    name: "idle.floor",
    label: "Smallest context to summarise",
    unit: "tokens",
    help: "A smaller session is only kept warm.",
  },
  {
    name: "idle.daily_cap",
    label: "Daily cap for idle work",
    help: "In dollars, over all sessions. On a plan, tokens count by the plan's weights.",
  },
  { name: "idle.notify", label: "Desktop notification", help: "When a summary is held." },
];

/** @type {Field[]} */
export const STORAGE = [
  {
    name: "storage.enabled",
    label: "Keep text on disk",
    help: "Off, new summaries and archived messages last only until the gateway stops. What is on the disk already stays until it expires or you delete it.",
  },
  {
    name: "storage.keep",
    label: "Keep a conversation for",
    help: "After its last use, such as `30d`. Its costs stay until you forget it.",
  },
  {
    name: "storage.max_size",
    label: "Largest archive",
    unit: "bytes",
    help: "Past this size, the least recently used conversations go.",
  },
];

/** @type {Field[]} */
export const HANDOFFS = [
  {
    name: "handoff.enabled",
    label: "Write handoffs",
    help: "In repositories with a HANDOFF.md of yours, or after `pauseless handoff init`.",
  },
  {
    name: "handoff.commit",
    label: "Commit the file",
    help: "Locally, and that file alone. Nothing is pushed.",
  },
  {
    name: "handoff.min_prompts",
    label: "Fewest prompts",
    help: "A session with fewer gets no handoff, unless it changed enough files.",
  },
  {
    name: "handoff.min_files",
    label: "Fewest changed files",
    help: "A session that changed this many gets one, however short it was.",
  },
  {
    name: "handoff.model",
    label: "Model",
    help: "Empty for the session's own, which reads its warm cache.",
  },
  { name: "handoff.codex_model", label: "Model for Codex", help: "Empty for the thread's own." },
  { name: "handoff.daily_cap", label: "Daily cap for handoffs", help: "In dollars at API prices." },
  {
    name: "handoff.notify",
    label: "Desktop notification",
    help: "When a handoff has been written.",
  },
];

/** @type {Field[]} */
export const OVERFLOW = [
  {
    name: "overflow.daily_cap",
    label: "Daily cap for the secondary",
    help: "In dollars, for both agents, by the local day, with summaries and tests. Past it, nothing more goes to the secondary until midnight. Requests that are under way still finish.",
  },
  {
    name: "overflow.chain",
    label: "Models to try first",
    help: "Other models of your Claude plan, one on each line. Codex has no such list.",
  },
  {
    name: "overflow.on_spend_cap",
    label: "On a spend cap too",
    help: "An API key's spend cap counts as a limit.",
  },
  {
    name: "overflow.exclude",
    label: "Excluded folders",
    help: "One whole path on each line, such as `~/work`. Sessions there or below never go to the secondary.",
  },
];

/** @type {Field[]} */
export const LID = [
  {
    name: "awake.while",
    label: "Only while",
    choices: { on: "The gateway runs", open: "A session is open", working: "A session is working" },
    help: "At other times the machine sleeps as usual.",
  },
  {
    name: "awake.limit",
    label: "Time limit",
    help: "Since you last used the machine, such as `8h`, or `none`.",
  },
  {
    name: "awake.battery_floor",
    label: "Battery floor",
    help: "The charge, in percent, at which it is let go. It is also let go when it runs hot.",
  },
];

/** @type {Field[]} */
export const HOTSPOT = [
  {
    name: "hotspot.needs_lid_shut",
    label: "Only with the lid shut",
    help: "With the lid open, you choose the network yourself.",
  },
  {
    name: "hotspot.needs_session",
    label: "Only with a session open",
    help: "So that nothing else spends your mobile data.",
  },
  { name: "hotspot.check_every", label: "Check every", help: "How often the connection is tried." },
  {
    name: "hotspot.misses",
    label: "Failed checks before a join",
    help: "In a row. An outage of the API alone does not count.",
  },
  { name: "hotspot.retry_after", label: "Retry after", help: "The wait after a join that failed." },
  { name: "hotspot.give_up_after", label: "Give up after", help: "How long it goes on trying." },
];
