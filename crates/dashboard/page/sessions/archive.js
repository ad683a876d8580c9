// Searching the messages that summaries replaced, and reading them.

import { get, query } from "../lib/api.js";
import { plural, sentence } from "../lib/format.js";
import { useAction } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { action, card, quiet, said } from "../parts/basics.js";

/** @import { ArchivePage, Hits } from "../lib/types.js" */
/** @typedef {Hits & { words: string, page: number }} Found */

const { button, div, form, input, li, mark, p, pre, span, ul } = tags;

/** @param {{ conversation: string }} props */
export function Archive({ conversation }) {
  /** @type {import("../lib/hooks.js").Action<{ found: Found, reading?: ArchivePage }>} */
  const { result, error, run } = useAction();
  /** @param {string} words @param {number} page */
  const search = (words, page) =>
    run(async () => {
      const hits = await get(`/archive${query({ query: words, conversation, page })}`);
      return { found: { ...hits, words, page } };
    });
  /** @param {Found} found @param {number | null} id */
  const read = (found, id, offset = 0) =>
    run(async () => ({
      found,
      reading: id === null ? null : await get(`/archive/${id}${query({ offset })}`),
    }));
  /** @param {Event & { currentTarget: HTMLFormElement }} event */
  function onSubmit(event) {
    event.preventDefault();
    search(String(new FormData(event.currentTarget).get("words")), 1);
  }

  /** @param {Found} found */
  function hits(found) {
    const { words, page, more } = found;
    if (!found.hits.length) return quiet("No archived message has all of those words.");
    const lines = found.hits.map(({ message, snippet, offset }) =>
      li(
        button(
          { type: "button", class: "hit", onClick: () => read(found, message.id, offset) },
          span({ class: "muted" }, about(message)),
          span(marked(snippet, words)),
        ),
      ),
    );
    return [
      ul({ class: "hits" }, lines),
      div(
        { class: "row" },
        page > 1 && action("Previous hits", () => search(words, page - 1)),
        more && action("More hits", () => search(words, page + 1)),
      ),
    ];
  }

  /** @param {Found} found @param {ArchivePage} page */
  function message(found, { message, text, next_offset, before, after }) {
    const isWhole = [...text].length === message.chars;
    return [
      p({ class: "muted" }, about(message)),
      pre({ class: "text", tabIndex: 0 }, marked(text, found.words)),
      div(
        { class: "row" },
        action("Back to hits", () => read(found, null)),
        !isWhole && action("From its start", () => read(found, message.id)),
        next_offset !== null && action("Read on", () => read(found, message.id, next_offset)),
        before !== null && action("Message before", () => read(found, before)),
        after !== null && action("Message after", () => read(found, after)),
      ),
    ];
  }

  return card(
    "Archive",
    null,
    form(
      { class: "row search", onSubmit },
      input({
        type: "search",
        name: "words",
        required: true,
        "aria-label": "Search the archive",
        placeholder: "An error, a path, a decision…",
      }),
      button("Search"),
    ),
    said({ error }),
    !result &&
      p(
        { class: "muted" },
        "Every message that a summary replaced is kept here. The model searches it too.",
      ),
    result && (result.reading ? message(result.found, result.reading) : hits(result.found)),
  );
}

/** @param {ArchivePage["message"]} message */
const about = ({ role, chars }) => `${sentence(role)} · ${plural(chars, "character")}`;

/** @param {string} text @param {string} words */
function marked(text, words) {
  const literals = words
    .trim()
    .split(/\s+/)
    .map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
  const pieces = text.split(new RegExp(`(${literals.join("|")})`, "i"));
  return pieces.map((piece, index) => (index % 2 ? mark(piece) : piece));
}
