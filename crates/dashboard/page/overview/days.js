// The cost of each day, with the gateway and without.

import { day, money } from "../lib/format.js";
import { tags } from "../lib/html.js";
import { card, grid, legend } from "../parts/basics.js";
import { Chart, colour, tip } from "../parts/chart.js";
import { footnote, savedCell } from "../parts/money.js";
import { useMemo } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";
import { parts } from "./saving.js";

/** @import { Overview } from "../lib/types.js" */

const { details, summary } = tags;

const DAY = 86_400_000;

/** @param {{ overview: Overview }} props */
export function Days({ overview }) {
  const { first, days, data } = useMemo(() => calendar(overview), [overview]);
  const date = (/** @type {number} */ index) => day(first + index * DAY);
  const chart = h(Chart, {
    label: "Cost by day. Arrow keys move through the days.",
    height: 216,
    data,
    series: [bars("twin-fill", -1), bars("accent", 1)],
    margin: 0.5,
    xLabel: date,
    yLabel: (dollars) => money(dollars).replace(".00", ""),
    describe(index) {
      const totals = days[index];
      if (!totals) return tip(date(index), [["Requests", "0"]]);
      return tip(date(index), [
        ["Without", money(totals.twin_dollars)],
        ["With pauseless", money(totals.dollars)],
        ...parts(totals),
      ]);
    },
  });
  const rows = overview.by_day.map((it) => [
    day(it.key),
    money(it.twin_dollars),
    money(it.dollars),
    savedCell(it),
  ]);
  return card(
    "Cost by day",
    legend([
      ["twin-fill", "Without"],
      ["accent", "With pauseless"],
    ]),
    chart,
    details(
      summary("As a table"),
      grid("Days", [["Day"], ["Without", "number"], ["With", "number"], ["Saved", "number"]], rows),
      footnote(overview.by_day),
    ),
  );
}

/** Every day of the period, those with no request too. @param {Overview} overview */
function calendar({ since, today, by_day }) {
  const first = Date.parse(since ?? by_day.at(-1)?.key ?? today);
  const known = new Map(by_day.map((totals) => [Date.parse(totals.key), totals]));
  const length = Math.max(1, (Date.parse(today) - first) / DAY + 1);
  const days = Array.from({ length }, (_, index) => known.get(first + index * DAY));
  const data = [
    days.map((_, index) => index),
    days.map((totals) => totals?.twin_dollars ?? 0),
    days.map((totals) => totals?.dollars ?? 0),
  ];
  return { first, days, data };
}

/** @param {string} name @param {-1 | 1} align */
const bars = (name, align) => ({
  fill: colour(name),
  width: 0,
  paths: uPlot.paths.bars?.({ size: [0.36, 28], align, radius: [0.12, 0] }),
});
