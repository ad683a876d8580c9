// The settings, a section at a time.

import { useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { card, Heading, noSuchPage, notice, pending, prose, tabs } from "../parts/basics.js";
import { h } from "../vendor/preact.js";
import { Setting } from "./field.js";
import { Jobs } from "./handoffs.js";
import { HotspotPanel, LidPanel } from "./lid.js";
import { OverflowPanel } from "./overflow.js";
import { LeftOnDisk } from "./storage.js";

/** @import { FunctionComponent } from "preact" */
/** @import { About, Settings } from "../lib/types.js" */

const { code, div, fieldset, p, strong } = tags;

/**
 * @typedef {object} Section
 * @property {string} title
 * @property {string} about
 * @property {string} table The table of the settings file whose settings it shows.
 * @property {FunctionComponent} [Above] Rows that are more than a setting.
 * @property {FunctionComponent<{ settings: Settings }>} [Below] A card of its own.
 */

/** @type {Record<string, Section>} */
const SECTIONS = {
  compaction: {
    title: "Compaction",
    about:
      "A summary is written while the session goes on, and then sent in place of the messages that it covers.",
    table: "compaction",
  },
  idle: {
    title: "Idle",
    about:
      "Reading a cache costs a fraction of writing it again, so a session that you leave is first kept warm.",
    table: "idle",
  },
  handoffs: {
    title: "Handoffs",
    about:
      "When a session ends, its state goes into HANDOFF.md, and the next session starts from there.",
    table: "handoff",
    Below: Jobs,
  },
  overflow: {
    title: "Overflow",
    about:
      "When your plan's limit is reached, work goes on with a second provider until the limit resets.",
    table: "overflow",
    Above: OverflowPanel,
  },
  lid: {
    title: "Lid mode",
    about: "Keeps a laptop awake with its lid closed, so that a long job goes on.",
    table: "awake",
    Above: LidPanel,
  },
  hotspot: {
    title: "Hotspot",
    about: "Joins your phone's hotspot when the computer goes offline.",
    table: "hotspot",
    Above: HotspotPanel,
  },
  storage: {
    title: "Storage",
    about: "What is kept of your conversations on this computer.",
    table: "storage",
    Below: LeftOnDisk,
  },
};

/** @param {{ section: string, about?: About }} props */
export function SettingsView({ section: name, about }) {
  /** @type {{ data?: Settings, failure?: Error }} */
  const { data: settings, failure } = useLive("/settings", 2000);
  const section = Object.hasOwn(SECTIONS, name) && SECTIONS[name];
  if (!section) return noSuchPage();
  const locked = about?.demo && (name === "lid" || name === "hotspot");
  return [
    h(Heading, { title: "Settings", lead: "Changes take effect at once, with no restart." }),
    tabs(
      "Section",
      Object.entries(SECTIONS).map(([key, { title }]) => [
        `#/settings/${key}`,
        title,
        key === name,
      ]),
    ),
    (failure || !settings) && pending(failure),
    settings?.problem &&
      notice("warn", strong("The settings file needs attention. "), prose(settings.problem)),
    settings &&
      div(
        { class: "settings", key: name },
        card(
          section.title,
          null,
          p({ class: "muted" }, section.about),
          locked &&
            p(
              { class: "muted" },
              "The demo leaves your computer alone, so this cannot be turned on here.",
            ),
          section.Above && fieldset({ disabled: locked }, h(section.Above, {})),
          settings.fields
            .filter(({ name }) => name.startsWith(`${section.table}.`))
            .map((field) => h(Setting, { field, settings })),
        ),
        section.Below && h(section.Below, { settings }),
        p(
          { class: "muted small" },
          "Stored in ",
          code(settings.file),
          ". ",
          code("pauseless config"),
          " has the rest.",
        ),
      ),
  ];
}
