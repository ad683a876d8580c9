// The context of each request beside its twin's. Requests are evenly spaced, and an idle period
// takes a fixed width, so that a night does not squeeze a day's work into a line.

import { clock, duration, moment, money, plural, tokens } from "../lib/format.js";
import { tags } from "../lib/html.js";
import { card, legend, quiet } from "../parts/basics.js";
import { Chart, colour, font, tip } from "../parts/chart.js";
import { useMemo } from "../vendor/hooks.js";
import { h } from "../vendor/preact.js";

/** @import Plot from "uplot" */
/** @import { Point } from "../lib/types.js" */
/** @typedef {Point & { x: number, idle: number, swapped: boolean, paused: boolean }} Check */

const { p } = tags;

const IDLE_SECONDS = 600;

/** @param {{ requests: Point[], earlier: number }} props `earlier` counts those that are not given. */
export function Timeline({ requests, earlier }) {
  const { steps, data } = useMemo(() => lay(requests), [requests]);
  const title = "Context of each request";
  if (steps.length < 2)
    return card(title, null, quiet("The chart starts with the second request."));

  const number = (/** @type {(step: Check) => unknown} */ test) => steps.filter(test).length;
  const [swaps, idles] = [number((it) => it.swapped), number((it) => it.idle)];
  /** @type {[style: string, label: string, present: number][]} */
  const keys = [
    ["accent", "Sent", 1],
    ["twin", "Without pauseless", 1],
    ["swap", "Swap", swaps],
    ["avoided", "Pause avoided", number((it) => it.twin_pause_seconds && !it.paused)],
    ["paused", "Pause", number((it) => it.paused)],
    ["idle", "Idle", idles],
    ["overflow", "Overflow", number((it) => it.provider)],
  ];
  return card(
    title,
    legend(keys.filter(([, , present]) => present).map(([style, label]) => [style, label])),
    h(Chart, {
      label: `${plural(steps.length - idles, "request")}, ${plural(swaps, "swap")}, ${plural(idles, "idle period")}. Arrow keys move through them.`,
      height: 280,
      data,
      series: [
        { stroke: colour("twin"), width: 1.5, dash: [5, 4] },
        { stroke: colour("accent"), fill: colour("accent-wash"), width: 2 },
      ],
      margin: 0,
      xLabel: (x) => clock(steps.find((step) => step.x >= x)?.started ?? 0),
      yLabel: tokens,
      describe: (index) => steps[index] && describe(steps[index]),
      under: (plot) => drawBands(plot, steps),
      over: (plot) => drawMarks(plot, steps),
    }),
    earlier > 0 &&
      p({ class: "muted small" }, `The chart leaves out ${plural(earlier, "earlier request")}.`),
  );
}

/** @param {Point[]} requests */
function lay(requests) {
  const idleWidth = Math.max(2, Math.round(requests.length / 20));
  /** @type {Check[]} */
  const steps = [];
  let paused = false;
  for (const request of requests) {
    paused ||= request.pause_seconds > 0;
    if (request.kind !== "turn" || request.context === 0) continue;
    const last = steps.at(-1) ?? { ...request, x: -1 };
    const gap = (Date.parse(request.started) - Date.parse(last.started)) / 1000;
    const idle = gap >= IDLE_SECONDS ? gap : 0;
    // After an expiry, that is the reason given for the miss, and only the sizes show the swap.
    const ours =
      request.miss === "swap" ||
      (request.miss === "expired" && request.twin_context >= last.twin_context);
    const swapped = ours && request.context < last.context;
    // Through an idle period, the context stays as it was.
    if (idle)
      steps.push({
        ...last,
        x: last.x + idleWidth,
        idle,
        swapped: false,
        paused: false,
        twin_pause_seconds: 0,
      });
    steps.push({ ...request, x: (steps.at(-1)?.x ?? -1) + 1, idle: 0, swapped, paused });
    paused = false;
  }
  const data = [
    steps.map((it) => it.x),
    steps.map((it) => it.twin_context),
    steps.map((it) => it.context),
  ];
  return { steps, data };
}

/** @param {Check} step */
function describe(step) {
  /** @type {[string, string | false | null | 0][]} */
  const rows = [
    ["Sent", tokens(step.context)],
    ["Without pauseless", tokens(step.twin_context)],
    ["From the cache", tokens(step.cache_read)],
    ["Cost", money(step.dollars)],
    ["Then idle for", step.idle && duration(step.idle)],
    ["Summary", step.swapped && "swapped in"],
    ["Served by", step.provider],
  ];
  return tip(
    moment(step.started),
    rows.flatMap(([name, value]) => (value ? [[name, value]] : [])),
  );
}

/** @param {Plot} plot @param {Check[]} steps */
function drawBands(plot, steps) {
  const { ctx, bbox } = plot;
  const [idle, overflow, text] = ["idle", "overflow", "muted"].map((name) => colour(name)());
  const at = (/** @type {Check} */ step) => Math.round(plot.valToPos(step.x, "x", true));
  let labelled = 0;
  ctx.save();
  Object.assign(ctx, { font: font(devicePixelRatio), textAlign: "center", textBaseline: "bottom" });
  steps.forEach((step, index) => {
    if (!step.idle && !step.provider) return;
    const [left, right] = [at(steps[index - 1] ?? step), at(step)];
    Object.assign(ctx, { fillStyle: step.idle ? idle : overflow });
    ctx.fillRect(left, bbox.top, right - left, bbox.height);
    const [label, middle] = [duration(step.idle), (left + right) / 2];
    const reach = ctx.measureText(`${label} `).width / 2;
    if (!step.idle || middle - reach < labelled) return;
    Object.assign(ctx, { fillStyle: text });
    ctx.fillText(label, Math.min(middle, ctx.canvas.width - reach), bbox.top - 3);
    labelled = middle + reach;
  });
  ctx.restore();
}

/** @param {Plot} plot @param {Check[]} steps */
function drawMarks(plot, steps) {
  const { ctx } = plot;
  /** @param {Check} step @param {number} y @param {string} name */
  function mark(step, y, name) {
    ctx.beginPath();
    const [left, top] = [plot.valToPos(step.x, "x", true), plot.valToPos(y, "y", true)];
    ctx.arc(left, top, 5 * devicePixelRatio, 0, 2 * Math.PI);
    ctx.fillStyle = colour(name)();
    ctx.fill();
    ctx.stroke();
  }
  ctx.save();
  ctx.setLineDash([]);
  Object.assign(ctx, { strokeStyle: colour("surface")(), lineWidth: 2 * devicePixelRatio });
  steps.forEach((step, index) => {
    if (step.swapped) mark(step, step.context, "swap");
    if (step.paused) mark(step, step.context, "paused");
    else if (step.twin_pause_seconds) {
      const before = steps[index - 1] ?? step;
      mark(before, before.twin_context, "avoided");
    }
  });
  ctx.restore();
}
