// Searching the sessions' text, and reading it.

import { query } from "../lib/api.js";
import { count, dotted, moment, plural, sentence } from "../lib/format.js";
import { useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { useKept } from "../lib/kept.js";
import { action, card, pending, quiet } from "../parts/basics.js";
import { useLayoutEffect, useRef } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";
import { origin, sessionLink, sessionTitle } from "./labels.js";

/** @import { Live } from "../lib/hooks.js" */
/** @import { ArchivePage, Excerpt, Hit, Found } from "../lib/types.js" */
/** @typedef {{ words: string, page: number, reading?: { id: number, offset: number } }} Place */

const { a, button, div, form, input, li, mark, p, pre, span, ul } = tags;

/** With `null`, it searches all sessions. @param {{ conversation: string | null }} props */
export function Archive({ conversation }) {
  const [place, go] = useKept(
    `search ${conversation}`,
    /** @type {Place} */ ({ words: "", page: 1 }),
  );
  const { words, page, reading } = place;
  /** @type {Live<Found>} */
  const found = useLive(
    words ? `/archive${query({ query: words, conversation, page })}` : null,
    Infinity,
  );
  /** @param {Event & { currentTarget: HTMLFormElement }} event */
  function onSubmit(event) {
    event.preventDefault();
    const typed = String(new FormData(event.currentTarget).get("words")).trim();
    // More may have been archived since the same search.
    if (typed === words) dispatchEvent(new Event("changed"));
    go({ words: typed, page: 1 });
  }
  function results() {
    if (!words) return null;
    if (!found.data || found.isStale) return pending(found.isStale ? undefined : found.failure);
    return reading
      ? h(Message, { place, reading, go, needles: found.data.needles })
      : hits(found.data, place, go);
  }
  return card(
    conversation === null ? "Search all sessions" : "Archive",
    null,
    form(
      { class: "row search", onSubmit },
      input({
        type: "search",
        name: "words",
        defaultValue: words,
        "aria-label": "Search the archive",
        placeholder: "A question, an error, a path…",
        onInput: (event) => event.currentTarget.value || go({ words: "", page: 1 }),
      }),
      button("Search"),
    ),
    results(),
    p(
      { class: "muted small" },
      "This searches all finished turns, in rewound branches too, without the agent's own reminders.",
    ),
  );
}

/** @param {Found} found @param {Place} place @param {(place: Place) => void} go */
function hits({ hits, more, needles, labels }, { words, page }, go) {
  /** @param {Excerpt} excerpt */
  const quoted = ({ id, kind, text, cut_before, cut_after, read_from }) =>
    button(
      {
        type: "button",
        class: "hit",
        onClick: () => go({ words, page, reading: { id, offset: read_from } }),
      },
      span({ class: "muted" }, sentence(kind)),
      span(cut_before && "…", marked(text, needles), cut_after && "…"),
    );
  /** @param {Hit} hit */
  function source({ message }) {
    const [session = "", agent] = message.session.split("/");
    const label = labels[session];
    if (!label) return null;
    return p(
      { class: "source" },
      a({ href: sessionLink(session, agent) }, sessionTitle(label)),
      ` · ${dotted(agent && "a subagent", origin(label), moment(message.archived_at))}`,
    );
  }
  return [
    hits.length
      ? ul(
          { class: "hits", key: page },
          hits.map((hit) => li(source(hit), remarks(hit), hit.passage.map(quoted))),
        )
      : quiet(page > 1 ? "No more hits." : "No archived message has any of those words."),
    (page > 1 || more) &&
      div(
        { class: "row" },
        page > 1 && action("Previous hits", () => go({ words, page: page - 1 })),
        more && action("More hits", () => go({ words, page: page + 1 })),
      ),
  ];
}

/**
 * @param {{
 *   place: Place, reading: { id: number, offset: number }, go: (place: Place) => void,
 *   needles: string[]
 * }} props
 */
function Message({ place, reading, go, needles }) {
  /** @type {Live<ArchivePage>} */
  const { data, failure, isStale } = useLive(
    `/archive/${reading.id}${query({ offset: reading.offset })}`,
    Infinity,
  );
  const text = useRef(/** @type {HTMLPreElement | null} */ (null));
  // Each page is read from its top, wherever the last was left.
  useLayoutEffect(() => {
    text.current?.scrollTo(0, 0);
    text.current?.scrollIntoView({ block: "nearest" });
  }, [data?.message.id, data?.offset]);
  const back = action("Back to hits", () => go({ ...place, reading: undefined }));
  if (!data) return [pending(failure), div({ class: "row" }, back)];

  const { message, tool, subject, offset, next_offset, before, after } = data;
  /** @param {string} label @param {number} id */
  const read = (label, id, offset = 0) =>
    action(label, () => isStale || go({ ...place, reading: { id, offset } }));
  const size = plural(message.chars, "character");
  const isWhole = offset === 0 && next_offset === null;
  const extent = isWhole
    ? size
    : `${count(offset + 1)} to ${count(next_offset ?? message.chars)} of ${size}`;
  return [
    p(
      { class: "muted source" },
      dotted([tool ?? sentence(message.role), subject].filter(Boolean).join(" "), extent),
    ),
    pre({ class: "text", tabIndex: 0, ref: text }, marked(data.text, needles)),
    div(
      { class: "row" },
      back,
      offset > 0 && read("From its start", message.id),
      next_offset !== null && read("Read on", message.id, next_offset),
      before !== null && read("Message before", before),
      after !== null && read("Message after", after),
    ),
  ];
}

/** @param {Hit} hit */
function remarks({ tool, subject, copies, lacks }) {
  const remarks = [
    [tool, subject].filter(Boolean).join(" "),
    copies > 0 && `${count(copies)} older ${copies === 1 ? "copy" : "copies"}`,
    lacks.length > 0 && `Lacks: ${lacks.join(", ")}`,
  ];
  return p({ class: "muted source" }, dotted(...remarks));
}

/** @param {string} text @param {string[]} needles */
function marked(text, needles) {
  const literals = needles.map((needle) => needle.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
  const pieces = text.split(new RegExp(`(${literals.join("|")})`, "i"));
  return pieces.map((piece, index) => (index % 2 ? mark(piece) : piece));
}
