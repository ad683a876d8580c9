// Figures as text. Dollars and tokens are rounded as on the command line.

const UNKNOWN = "–";
const cents = new Intl.NumberFormat("en-US", {
  style: "currency",
  currency: "USD",
  signDisplay: "negative",
});

/** @param {number | null} dollars */
export const money = (dollars) =>
  dollars === null ? UNKNOWN : cents.format(Number(dollars.toFixed(2))).replace("-", "−");

/** @param {number} number */
export const count = (number) => number.toLocaleString("en-US");

/** @param {number} number @param {string} one */
export const plural = (number, one, many = `${one}s`) =>
  `${count(number)} ${number === 1 ? one : many}`;

/** @param {number} number */
export function tokens(number) {
  if (number < 1000) return String(Math.round(number));
  if (number < 999_500) return `${Math.round(number / 1e3)}k`;
  if (number < 999_950_000) return `${Math.round(number / 1e5) / 10}M`;
  return `${Math.round(number / 1e8) / 10}B`;
}

/** @param {number | null} part @param {number | null} whole */
export const percent = (part, whole, digits = 0) =>
  part === null || !whole ? UNKNOWN : `${((100 * part) / whole).toFixed(digits)}%`;

/** @param {number} seconds */
export function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 60) return `${Math.round(seconds)} s`;
  if (minutes < 60) return `${minutes} min`;
  if (minutes >= 48 * 60) return `${Math.round(minutes / 1440)} days`;
  const rest = minutes < 600 && minutes % 60 ? ` ${minutes % 60} min` : "";
  return `${Math.floor(minutes / 60)} h${rest}`;
}

/** How far the gateway's clock is ahead of ours. The demo has one of its own. */
let skew = 0;

/** @param {string} time */
export function setNow(time) {
  skew = Date.parse(time) - Date.now();
}

/** @param {string} time */
export const secondsSince = (time) => (Date.now() + skew - Date.parse(time)) / 1000;

/** @param {string} time */
export const ago = (time) =>
  secondsSince(time) < 60 ? "just now" : `${duration(secondsSince(time))} ago`;

/** @param {Intl.DateTimeFormatOptions} options */
function dates(options) {
  /** @type {Intl.DateTimeFormat | undefined} */
  let format;
  return (/** @type {string | number} */ time) => {
    format ??= new Intl.DateTimeFormat(undefined, options);
    return format.format(new Date(time));
  };
}

export const clock = dates({ hour: "numeric", minute: "2-digit" });
export const moment = dates({ month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
/** For a date with no time, which is parsed as midnight in UTC. */
export const day = dates({ month: "short", day: "numeric", timeZone: "UTC" });

/** Joins the parts that are there. @param {unknown[]} parts */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

/**
 * The gateway's messages start in lower case, to follow `error:`. An id, a path or the program's
 * name stays as it is.
 * @param {string} text
 */
export const sentence = (text) =>
  text.replace(/^(?!pauseless)[a-z](?=[a-z']*([,:;.]?(\s|$)))/, (first) => first.toUpperCase());
