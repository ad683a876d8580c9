// State that outlasts its view, so that Back finds what was left. It stays in memory: a search
// may hold words of a conversation, which the browser's history must not.

import { useLayoutEffect, useState } from "../vendor/hooks.js";

/** @type {Map<string, unknown>} */
const values = new Map();

/** @template T @param {string} key @param {T} initial */
export const kept = (key, initial) => /** @type {T} */ (values.get(key) ?? initial);

/** @param {string} key @param {unknown} value */
export function keep(key, value) {
  values.set(key, value);
  dispatchEvent(new Event(`kept ${key}`));
}

/** As `useState`. @template T @param {string} key @param {T} initial @returns {[T, (value: T) => void]} */
export function useKept(key, initial) {
  const [, redraw] = useState({});
  useLayoutEffect(() => {
    const onKept = () => redraw({});
    addEventListener(`kept ${key}`, onKept);
    return () => removeEventListener(`kept ${key}`, onKept);
  }, [key]);
  return [kept(key, initial), (value) => keep(key, value)];
}
