// The pieces that every view is made of.

import { sentence } from "../lib/format.js";
import { tags } from "../lib/html.js";
import { useLayoutEffect, useState } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";

/** @import { ComponentChildren as Children } from "preact" */
/** @typedef {"good" | "warn" | "bad" | "info" | "plain"} Tone */

const { a, button, code, div, h1, h2, header, nav, p, section, span } = tags;
const { table, tbody, td, th, thead, tr } = tags;

/** @param {{ title: string, lead?: Children, aside?: Children }} props */
export function Heading({ title, lead, aside }) {
  useLayoutEffect(() => {
    document.title = `${title} · pauseless`;
  }, [title]);
  return header({ class: "heading" }, div(h1(title), lead && p({ class: "muted" }, lead)), aside);
}

/** @param {string} title @param {Children} aside @param {Children[]} children */
export const card = (title, aside, ...children) =>
  section({ class: "card", "aria-label": title }, header(h2(title), aside), ...children);

/**
 * @param {string} label @param {string} value @param {Children} detail
 * @param {{ tone?: Tone, leavesOut?: string | false }} more
 */
export const figure = (label, value, detail, { tone, leavesOut } = {}) =>
  section(
    { class: "card figure", "aria-label": label },
    h2(label),
    p({ class: `value ${tone ?? ""}` }, value),
    p({ class: "muted" }, detail),
    leavesOut && p({ class: "caveat" }, `Leaves out ${leavesOut}`),
  );

/** In place of a view, for an address that names none. */
export const noSuchPage = () => [
  h(Heading, { title: "There is no such page" }),
  p("The address may be mistyped. ", a({ href: "#/overview" }, "Go to the overview")),
];

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => span({ class: `badge ${tone}` }, text);

/** @param {Tone} tone @param {Children[]} children */
export const notice = (tone, ...children) => div({ class: `notice ${tone}` }, ...children);

/** @param {Children[]} children */
export const quiet = (...children) => p({ class: "muted quiet" }, ...children);

/** Text in which commands stand between backticks. @param {string} text */
export const withCode = (text) =>
  text
    .replaceAll(/ \(os error \d+\)/g, "")
    .split("`")
    .map((piece, index) => (index % 2 ? code(piece) : piece));

/** The same as a sentence. @param {string} text */
export const prose = (text) => withCode(sentence(text));

/** @param {string} label @param {() => void} onClick */
export const action = (label, onClick, { kind = "", disabled = false } = {}) =>
  button({ type: "button", class: kind, disabled, onClick }, label);

/** A command to run in a terminal. @param {string} text */
export const command = (text) => h(Command, { text });

/** @param {{ text: string }} props */
function Command({ text }) {
  const [label, setLabel] = useState("Copy");
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      setLabel("Copied");
    } catch {
      setLabel("Not copied");
    }
    setTimeout(() => setLabel("Copy"), 3000);
  }
  return div({ class: "command" }, code(text), action(label, copy));
}

/** What an action had to say. @param {{ result?: { text?: string }, error?: string }} outcome */
export const said = ({ result, error }) =>
  div(
    { role: "status", class: "said" },
    error ? notice("bad", prose(error)) : result?.text && notice("info", prose(result.text)),
  );

/** In place of data that has not come. @param {Error | undefined} failure */
export const pending = (failure) =>
  failure ? notice("bad", prose(failure.message)) : p({ class: "muted loading" }, "Loading…");

/** @param {number} share From 0 to 1. @param {Tone} [tone] */
export const meter = (share, tone = "good") =>
  div({ class: `meter ${tone}` }, span({ style: { width: `${100 * Math.min(share, 1)}%` } }));

/** @param {[style: string, label: string][]} entries */
export const legend = (entries) =>
  div(
    { class: "legend" },
    entries.map(([style, label]) => span(span({ class: `key ${style}` }), label)),
  );

/** @param {string} label @param {[href: string, text: string, current: boolean][]} links */
export const tabs = (label, links) =>
  nav(
    { class: "tabs", "aria-label": label },
    links.map(([href, text, current]) => a({ href, "aria-current": current && "page" }, text)),
  );

/**
 * @param {string} label
 * @param {[heading: string, style?: string][]} columns
 * @param {Children[][]} rows
 */
export const grid = (label, columns, rows) =>
  div(
    { class: "scroller", tabIndex: 0, role: "group", "aria-label": label },
    table(
      thead(tr(columns.map(([heading, style]) => th({ class: style, scope: "col" }, heading)))),
      tbody(rows.map((row) => tr(row.map((cell, at) => td({ class: columns[at]?.[1] }, cell))))),
    ),
  );
