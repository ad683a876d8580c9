// A uPlot chart that follows its data, its width and the colour scheme, and that keys can explore.

import { tags } from "../lib/html.js";
import { useLayoutEffect, useRef, useState } from "../vendor/hooks.js";

/** @import { ComponentChildren } from "preact" */
/** @import Plot from "uplot" */

const { div, dl, dd, dt, strong } = tags;

/**
 * @typedef {object} Drawing
 * @property {string} label What it shows, for those who cannot see it.
 * @property {number} height
 * @property {number[][]} data The x values, then each series.
 * @property {Plot.Series[]} series
 * @property {number} margin Room left and right, in units of x.
 * @property {(x: number) => string} xLabel
 * @property {(y: number) => string} yLabel
 * @property {(index: number) => ComponentChildren} describe
 * @property {(plot: Plot) => void} [under] Draws behind the series.
 * @property {(plot: Plot) => void} [over]
 */

/** @param {Drawing} drawing */
export function Chart(drawing) {
  const holder = useRef(/** @type {HTMLDivElement | null} */ (null));
  const plot = useRef(/** @type {Plot | null} */ (null));
  const current = useRef(drawing);
  const [index, setIndex] = useState(/** @type {number | null} */ (null));
  current.current = drawing;

  useLayoutEffect(() => {
    const element = /** @type {HTMLDivElement} */ (holder.current);
    const size = () => ({ width: element.clientWidth, height: current.current.height });
    const made = new uPlot({ ...size(), ...options(current, setIndex) }, [], element);
    const resizing = new ResizeObserver(() => made.setSize(size()));
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    scheme.onchange = () => made.redraw();
    resizing.observe(element);
    plot.current = made;
    return () => {
      scheme.onchange = null;
      resizing.disconnect();
      made.destroy();
    };
  }, []);
  useLayoutEffect(() => {
    plot.current?.setData(/** @type {Plot.AlignedData} */ (drawing.data));
  }, [drawing.data]);

  const xs = drawing.data[0] ?? [];
  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    const from = index ?? xs.length;
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: xs.length - 1 }[
      event.key
    ];
    if (to === undefined || !plot.current) return;
    event.preventDefault();
    const x = xs[Math.max(0, Math.min(to, xs.length - 1))] ?? 0;
    plot.current.setCursor({ left: plot.current.valToPos(x, "x"), top: 1 });
  }
  const onBlur = () => plot.current?.setCursor({ left: -10, top: -10 });
  const isPointed = index !== null && index < xs.length;
  return div(
    { class: "chart", role: "group", "aria-label": drawing.label, tabIndex: 0, onKeyDown, onBlur },
    div({ ref: holder }),
    div(
      { role: "status" },
      isPointed &&
        div({ class: `tip ${index > xs.length / 2 ? "left" : "right"}` }, drawing.describe(index)),
    ),
  );
}

/** @param {string} title @param {[name: string, value: string][]} rows */
export const tip = (title, rows) => [
  strong(title),
  dl(
    { class: "pairs" },
    rows.map(([name, value]) => div(dt(name), dd(value))),
  ),
];

/** A colour of the style sheet's, looked up when it is drawn. @param {string} name */
export const colour = (name) => () =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export const font = (scale = 1) => `${12 * scale}px ${getComputedStyle(document.body).fontFamily}`;

/**
 * @param {{ current: Drawing }} drawing
 * @param {(index: number | null) => void} onPoint
 * @returns {Omit<Plot.Options, "width" | "height">}
 */
function options(drawing, onPoint) {
  const axis = { stroke: colour("muted"), font: font(), ticks: { show: false } };
  /** @type {Plot.Range.Function} */
  const span = () => {
    const { data, margin } = drawing.current;
    return [(data[0]?.[0] ?? 0) - margin, (data[0]?.at(-1) ?? 0) + margin];
  };
  return {
    legend: { show: false },
    padding: [20, 24, 0, 0],
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    scales: {
      x: { time: false, range: span },
      y: { range: (_, __, most) => [0, (most || 1) * 1.05] },
    },
    axes: [
      {
        ...axis,
        size: 30,
        space: 70,
        incrs: [1, 2, 5, 7, 14, 30, 60, 100, 200, 500, 1000, 2000, 5000],
        grid: { show: false },
        values: (_, xs) => xs.map(drawing.current.xLabel),
      },
      {
        ...axis,
        size: 50,
        space: 44,
        grid: { stroke: colour("line"), width: 1 },
        values: (_, ys) => ys.map(drawing.current.yLabel),
      },
    ],
    series: [{}, ...drawing.current.series.map((it) => ({ points: { show: false }, ...it }))],
    hooks: {
      setCursor: [(plot) => onPoint(plot.cursor.idx ?? null)],
      drawAxes: [(plot) => drawing.current.under?.(plot)],
      draw: [(plot) => drawing.current.over?.(plot)],
    },
  };
}
