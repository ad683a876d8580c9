// The use of each step of a period, as bars that are stacked by cause.

import { clock, moment, money, percent } from "../lib/format.js";
import { legend } from "../parts/basics.js";
import { Chart, colour, tip } from "../parts/chart.js";
import { useMemo } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";

/** @import { CauseGroup, UsageAmount, UsageReport } from "../lib/types.js" */

/** Each group has a colour of its name in the style sheet. @type {[CauseGroup, string][]} */
const GROUPS = [
  ["rereading", "Rereading context"],
  ["new-input", "New input"],
  ["output", "Output"],
  ["cache-misses", "Cache misses"],
  ["subagents", "Subagents"],
  ["auxiliary", "Auxiliary"],
  ["pauseless", "pauseless"],
];
const DAY_SECONDS = 86_400;
const localDay = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** Shares would hide what others paid, so they need a plan that paid nearly all. @param {UsageReport} report */
export const isInShares = ({ limit, is_weighted }) => Boolean(limit) && is_weighted;

/** @param {number} share */
export const shareText = (share) => percent(share, 1, share < 0.01 ? 2 : 1);

/** @param {UsageAmount} amount @param {UsageReport} report */
export const amountText = ({ share, dollars }, report) =>
  share && isInShares(report) ? shareText(share) : money(dollars);

/** @param {{ report: UsageReport }} props */
export function Causes({ report }) {
  const { since, step_seconds } = report.period;
  const { steps, data } = useMemo(() => stack(report), [report]);
  const isDaily = step_seconds === DAY_SECONDS;
  // A day is named by its noon, which a change of the clocks cannot move into another day.
  const time = (/** @type {number} */ index) =>
    Date.parse(since) + (index + (isDaily ? 0.5 : 0)) * step_seconds * 1000;
  const used = GROUPS.filter(([group]) => report.by_cause.some((it) => it.group === group));
  const chart = h(Chart, {
    label: "Use by cause over time. Arrow keys move through the period.",
    height: 216,
    data,
    // Each series is a running sum, so the tallest is drawn first.
    series: GROUPS.toReversed().map(([group]) => ({
      fill: colour(`cause-${group}`),
      width: 0,
      paths: uPlot.paths.bars?.({ size: [0.72, 48] }),
    })),
    margin: 0.5,
    xLabel: (index) => (isDaily ? localDay.format(time(index)) : clock(time(index))),
    yLabel: (value) =>
      isInShares(report) ? `${Number((value * 100).toFixed(2))}%` : money(value).replace(".00", ""),
    describe(index) {
      const rows = used.flatMap(([group, name]) => {
        const amount = steps[index]?.[group];
        return amount ? [/** @type {[string, string]} */ ([name, amountText(amount, report)])] : [];
      });
      const title = isDaily ? localDay.format(time(index)) : moment(time(index));
      return tip(title, rows.length ? rows : [["Requests", "0"]]);
    },
  });
  return [chart, legend(used.map(([group, name]) => [`cause-${group}`, name]))];
}

/** Every step of the period, those with no request too. @param {UsageReport} report */
function stack(report) {
  const { period, over_time } = report;
  const indexOf = (/** @type {string} */ time) =>
    Math.round((Date.parse(time) - Date.parse(period.since)) / 1000 / period.step_seconds);
  const known = new Map(over_time.map((step) => [indexOf(step.start), step.by_group]));
  const steps = Array.from({ length: indexOf(period.until) }, (_, index) => known.get(index));
  const height = (/** @type {UsageAmount | undefined} */ amount) =>
    (isInShares(report) ? amount?.share : amount?.dollars) ?? 0;
  const sums = GROUPS.map((_, top) =>
    steps.map((step) =>
      GROUPS.slice(0, top + 1).reduce((sum, [group]) => sum + height(step?.[group]), 0),
    ),
  );
  return { steps, data: [steps.map((_, index) => index), ...sums.toReversed()] };
}
