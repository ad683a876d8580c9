// What fills the context now.

import { query } from "../lib/api.js";
import { tokens } from "../lib/format.js";
import { useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { card, grid, pending, quiet } from "../parts/basics.js";

/** @import { Context } from "../lib/types.js" */
/** @typedef {Exclude<keyof Context, "tokens" | "largest_results" | "mcp_servers" | "instruction_files">} Part */

const { code, dd, div, dl, dt, span } = tags;

/** @type {[Part, string][]} */
const PARTS = [
  ["system", "System prompt"],
  ["tools", "Tool definitions"],
  ["instructions", "Instruction files"],
  ["summary", "Summary"],
  ["carried", "Carried text"],
  ["prompts", "Prompts, reminders"],
  ["replies", "Replies, tool calls"],
  ["results", "Tool results"],
];

/** @param {{ path: string, agent: string | null }} props */
export function ContextParts({ path, agent }) {
  /** @type {{ data?: Context | null, failure?: Error }} */
  const { data, failure } = useLive(`${path}/context${query({ agent })}`, 2000);
  const title = "What fills the context";
  if (data === undefined) return card(title, null, pending(failure));
  if (data === null) {
    return card(
      title,
      null,
      quiet(
        "This is read from the last request, which is kept only in memory, while a conversation is in use.",
      ),
    );
  }
  const parts = PARTS.filter(([part]) => data[part] > 0);
  const largest = data.largest_results.map((result) => [
    [`${result.tool} `, code({ title: result.subject }, result.subject)],
    tokens(result.tokens),
  ]);
  const opening = [
    ...data.mcp_servers.map((server) => [`MCP server ${server.name}`, tokens(server.tokens)]),
    ...data.instruction_files.map((file) => [
      code({ title: file.name }, file.name),
      tokens(file.tokens),
    ]),
  ];
  return card(
    title,
    span({ class: "muted" }, `${tokens(data.tokens)} tokens; parts are estimated`),
    div(
      { class: "stack" },
      parts.map(([part]) => span({ class: `key ${part}`, style: { flexGrow: data[part] } })),
    ),
    dl(
      { class: "pairs columns" },
      parts.map(([part, label]) =>
        div(dt(span({ class: `key ${part}` }), label), dd(tokens(data[part]))),
      ),
    ),
    sizes("MCP servers and instruction files", opening),
    sizes("Largest tool results", largest),
  );
}

/**
 * @param {string} title
 * @param {Parameters<typeof grid>[2]} rows
 */
function sizes(title, rows) {
  return (
    rows.length > 0 &&
    grid(
      title,
      [
        [title, "name"],
        ["Tokens", "number"],
      ],
      rows,
    )
  );
}
