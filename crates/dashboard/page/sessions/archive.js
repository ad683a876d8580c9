// Searching the messages that summaries replaced, and reading them.

import { get, query } from "../lib/api.js";
import { count, moment, plural, sentence } from "../lib/format.js";
import { useAction } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { action, card, quiet, said } from "../parts/basics.js";
import { sessionLink } from "./labels.js";

/** @import { ArchivePage, Excerpt, Hit, Hits } from "../lib/types.js" */
/** @typedef {Hits & { words: string, page: number }} Found */

const { a, button, div, form, input, li, mark, p, pre, span, ul } = tags;

/** With `null`, it searches all sessions. @param {{ conversation: string | null }} props */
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
    if (!found.hits.length) {
      return quiet(page > 1 ? "No more hits." : "No archived message has any of those words.");
    }
    /** @param {Excerpt} excerpt */
    const quoted = ({ id, kind, text, cut_before, cut_after, read_from }) =>
      button(
        { type: "button", class: "hit", onClick: () => read(found, id, read_from) },
        span({ class: "muted" }, sentence(kind)),
        span(cut_before && "…", marked(text, found.needles), cut_after && "…"),
      );
    const lines = found.hits.map((hit) =>
      li(
        conversation === null && p({ class: "source" }, origin(hit, found.titles)),
        remarks(hit),
        hit.passage.map(quoted),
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
  function message(found, { message, tool, subject, offset, text, next_offset, before, after }) {
    const size = plural(message.chars, "character");
    const about = [[tool ?? sentence(message.role), subject].filter(Boolean).join(" "), size];
    return [
      p({ class: "muted source" }, about.join(" · ")),
      // The key makes each page a new element, which starts unscrolled.
      pre(
        { class: "text", tabIndex: 0, key: `${message.id} ${offset}` },
        marked(text, found.needles),
      ),
      div(
        { class: "row" },
        action("Back to hits", () => read(found, null)),
        offset > 0 && action("From its start", () => read(found, message.id)),
        next_offset !== null && action("Read on", () => read(found, message.id, next_offset)),
        before !== null && action("Message before", () => read(found, before)),
        after !== null && action("Message after", () => read(found, after)),
      ),
    ];
  }

  return card(
    conversation === null ? "Search all sessions" : "Archive",
    null,
    form(
      { class: "row search", onSubmit },
      input({
        type: "search",
        name: "words",
        required: true,
        "aria-label": "Search the archive",
        placeholder: "A question, an error, a path…",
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

/** @param {Hit} hit @param {Hits["titles"]} titles */
function origin({ message }, titles) {
  const [session = "", agent] = message.session.split("/");
  const title = titles[message.session] ?? `Session ${session.slice(0, 8)}`;
  return [a({ href: sessionLink(session, agent) }, title), ` · ${moment(message.archived_at)}`];
}

/** @param {Hit} hit */
function remarks({ tool, subject, copies, lacks }) {
  const remarks = [
    [tool, subject].filter(Boolean).join(" "),
    copies > 0 && `${count(copies)} older ${copies === 1 ? "copy" : "copies"}`,
    lacks.length > 0 && `Lacks: ${lacks.join(", ")}`,
  ];
  return p({ class: "muted source" }, remarks.filter(Boolean).join(" · "));
}

/** @param {string} text @param {string[]} needles */
function marked(text, needles) {
  const literals = needles.map((needle) => needle.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
  const pieces = text.split(new RegExp(`(${literals.join("|")})`, "i"));
  return pieces.map((piece, index) => (index % 2 ? mark(piece) : piece));
}
