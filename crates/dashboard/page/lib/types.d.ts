// The answers of the JSON API, as far as the page reads them. Times are RFC 3339.

declare global {
  const uPlot: typeof import("uplot");
}

export interface Answer {
  text: string;
}

export interface Client {
  id: string;
  name: string;
  program: string;
  overflow: { setup: string; presets: string[]; chain: string[] };
}

export interface About {
  clients: Client[];
  version: string;
  demo: boolean;
  now: string;
  awake: boolean;
  hotspot: boolean;
  problems: string[];
}

/** `null` where no price is known. */
type Dollars = number | null;

export interface Costs {
  requests: number;
  unpriced_requests: number;
  cache_misses: number;
  pauses: number;
  twin_pauses: number;
  dollars: Dollars;
  twin_dollars: Dollars;
  saved_dollars: Dollars;
}

export interface Totals extends Costs {
  summaries: number;
  keep_warm_reads: number;
  context_tokens: number;
  twin_context_tokens: number;
  cache_read_tokens: number;
  pause_seconds: number;
  twin_pause_seconds: number;
  gross_dollars: Dollars;
  summary_dollars: Dollars;
  keep_warm_dollars: Dollars;
  handoff_dollars: Dollars;
  extra_write_dollars: Dollars;
  secondary_dollars: Dollars;
}

export interface Group extends Totals {
  key: string;
}

export interface Amount {
  used: number;
  saved: number;
}

/** The limits are in shares of one period's allowance, and `null` until they can be told. */
export interface PlanUse {
  weighted: Amount;
  five_hour: Amount | null;
  weekly: Amount | null;
}

export interface Overview {
  since: string | null;
  today: string;
  unused: boolean;
  sessions: number;
  assumed_pause_seconds: number;
  total: Totals;
  plans: { account: string; about_weights: string; total: PlanUse }[];
  by_day: Group[];
  by_repository: Group[];
  by_model: Group[];
  by_client: Group[];
  repository_names: Record<string, string>;
  events: Activity[];
}

/** What a session is known by. */
export interface Label {
  session: string;
  short_id: string;
  client: string;
  name: string | null;
  title: string | null;
  repository: string | null;
  repository_name: string | null;
  branch: string | null;
}

export interface Activity {
  session: string;
  label: Label;
  time: string;
  agent: string | null;
  event: string;
  text: string;
  /** Its conversation still stands as the event says. */
  is_current: boolean;
}

interface Bill {
  dollars: Dollars;
  pauses: number;
  context_tokens: number;
}

export interface Comparison {
  with: Bill;
  without: Bill;
  conversations: number;
  unpriced_conversations: number;
  unpriced_models: string[];
  requests: number;
}

export interface Estimate extends Comparison {
  subagents: Comparison;
  agents: Record<string, Comparison>;
  unread: string[];
}

export type Trigger = "size" | "idle" | "manual" | "client";

export interface Conversation {
  agent: string | null;
  title: string | null;
  model: string | null;
  open: boolean;
  last_used: string;
  sent_tokens: number;
  held_tokens: number;
  threshold: number | null;
  outgrown: boolean;
  summary: "none" | "writing" | "ready" | "held" | "in-force" | "restored" | "off";
  swaps: number;
}

export interface Session {
  session: string;
  label: Label;
  last_used: string;
  main: Conversation | null;
  subagents: Conversation[];
  /** Those whose task has all the filter's words. */
  matching_subagents: string[];
  totals: Totals;
}

export interface Sessions {
  /** Those that match the filter, and the open ones among them. */
  count: number;
  open: number;
  all: number;
  sessions: Session[];
}

export interface Request {
  started: string;
  agent: string | null;
  kind: "turn" | "auxiliary" | "compaction" | "summary" | "keep-warm" | "handoff";
  provider: string | null;
  context: number;
  twin_context: number;
  cache_read: number;
  dollars: Dollars;
  pause_seconds: number;
  twin_pause_seconds: number;
  miss: Miss | null;
}

export type Miss =
  | "first"
  | "expired"
  | "swap"
  | "head-changed"
  | "history-changed"
  | "overflow"
  | "secondary"
  | "unexplained";

export interface ConversationCosts extends Costs {
  latest_misses: Request[];
}

export interface Summary {
  serial: number;
  state: "in-force" | "held" | "ready" | "declined" | "unused" | "earlier";
  trigger: Trigger;
  created: string;
  covered_tokens: number;
  lead_tokens: number;
  dollars: Dollars;
}

export interface SessionDetail extends Session {
  plan: PlanUse | null;
  summaries: Summary[];
  requests: Request[];
  /** The conversation that was asked for. */
  shown: {
    agent: string | null;
    costs: ConversationCosts;
    earlier_requests: number;
    summary_wanted: boolean;
    failure: { time: string; text: string } | null;
  };
}

export type Part = "system" | "tools" | "summary" | "carried" | "prompts" | "replies" | "results";

export interface Context extends Record<Part, number> {
  tokens: number;
  largest_results: { tool: string; subject: string; tokens: number }[];
}

interface Archived {
  id: number;
  role: string;
  session: string;
  archived_at: string;
  chars: number;
}

export interface Hit {
  message: Archived;
  snippet: string;
  offset: number;
  passage: Excerpt[];
  tool: string | null;
  subject: string | null;
  lacks: string[];
  copies: number;
}

export interface Excerpt {
  id: number;
  kind: string;
  text: string;
  cut_before: boolean;
  cut_after: boolean;
  read_from: number;
}

export interface Hits {
  hits: Hit[];
  more: boolean;
  needles: string[];
  /** Only in a search of all sessions. */
  labels: Record<string, Label>;
}

export interface ArchivePage {
  message: Archived;
  tool: string | null;
  subject: string | null;
  offset: number;
  text: string;
  next_offset: number | null;
  before: number | null;
  after: number | null;
}

export type Value = string | number | boolean | string[] | null;

export interface Settings {
  file: string;
  /** Why the file is not in force as it is. */
  problem: string | null;
  /** The excluded folders that do not exist, by setting. */
  absent: Record<string, string[]>;
  values: Record<string, Value>;
  /** The same, with quantities as they were typed. */
  written: Record<string, Value>;
  defaults: Record<string, Value>;
  /** Counted only with storage off. `null` if the files cannot be read. */
  sessions_on_disk: number | null;
}

export interface Forgotten {
  text: string;
  forks: { session: string; title: string | null }[];
}

export interface Field {
  name: string;
  label: string;
  help: string;
  /** Values with their labels, for a setting that has only these. */
  choices?: Record<string, string>;
  /** How a number is shown. */
  unit?: "tokens" | "bytes";
}

export interface Overflow {
  mode: "auto" | "on" | "off";
  /** Each one's name, by its client's id. */
  secondaries: Record<string, string>;
  cap_reached: boolean;
  spent_today: number;
  daily_cap: number;
  problem: string | null;
  accounts: {
    label: string;
    client: string | null;
    seen: string;
    allowances: { name: string; used: number; resets: string | null }[];
    reached: { limit: string; models: string; resets: string | null }[];
  }[];
}

export interface Serving {
  provider: string | null;
  model: string;
  spent_today: number;
  daily_cap: number;
  limit: string | null;
}

export interface Handoff {
  session: string;
  label: Label;
  attempt_failed: boolean;
  retry: string | null;
  id: number;
  attempts: number;
  state: "open" | "waiting" | "writing" | "written" | "skipped" | "failed";
  updated: string;
  task: string | null;
  commit: string | null;
  note: string | null;
}

export interface Feature {
  state: string;
  missing: string | null;
  problems: string[];
}

export interface Awake extends Feature {
  settings: { enabled: boolean; mode: "ac" | "always" };
}

export interface AwakeOutcome extends Answer {
  outcome: "done" | "confirm" | "needs-root";
  command?: string;
}

export interface Step {
  name: string;
  ok: boolean;
  detail: string;
}

export interface Join {
  time: string;
  steps: Step[];
}

export interface Hotspot extends Feature {
  settings: { name: string | null };
  last_join: Join | null;
}
