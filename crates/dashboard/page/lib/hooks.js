// Data that stays current, and actions that may fail.

import { useLayoutEffect, useState } from "../vendor/hooks.js";
import { getText } from "./api.js";

/** @import { Failure } from "./api.js" */

/** A slow answer is asked for less often, so an open page takes at most this share of a core. */
const DUTY = 1 / 30;
const MAX_WAIT = 15_000;

/**
 * Reads a route again and again while the page is visible, and at once after any action. When the
 * path changes, the old data stays until the new has come.
 * @param {string | null} path `null` reads nothing.
 * @returns {{ data?: any, failure?: Failure }}
 */
export function useLive(path, every = 1000) {
  const [state, setState] = useState({});
  useLayoutEffect(() => {
    if (path === null) return setState({});
    const route = path;
    const ended = new AbortController();
    let [timer, latest, known] = [0, 0, ""];
    async function read() {
      clearTimeout(timer);
      const [number, began] = [++latest, performance.now()];
      const answer = await getText(route).catch((/** @type {Failure} */ failure) => failure);
      if (number !== latest || ended.signal.aborted) return;
      if (typeof answer !== "string") setState((old) => ({ ...old, failure: answer }));
      else if (answer !== known) setState({ data: JSON.parse(answer) });
      known = typeof answer === "string" ? answer : "";
      const rest = Math.min((performance.now() - began) / DUTY, MAX_WAIT);
      timer = window.setTimeout(readIfVisible, Math.max(every, rest));
    }
    const readIfVisible = () => document.hidden || read();
    addEventListener("changed", read, { signal: ended.signal });
    document.addEventListener("visibilitychange", readIfVisible, { signal: ended.signal });
    read();
    return () => {
      ended.abort();
      clearTimeout(timer);
    };
  }, [path, every]);
  return state;
}

/**
 * The outcome of the latest piece of work that was given to `run`.
 * @template T
 * @typedef {{
 *   busy?: boolean, result?: T, error?: string, run: (work: () => Promise<T>) => Promise<void>
 * }} Action
 */

/** @returns {Action<any>} */
export function useAction() {
  const [state, setState] = useState({});
  const [runs] = useState({ latest: 0 });
  /** @param {() => Promise<unknown>} work */
  async function run(work) {
    const number = ++runs.latest;
    setState((old) => ({ ...old, busy: true }));
    const outcome = await work().then(
      (result) => ({ result }),
      (error) => ({ error: error.message }),
    );
    if (number === runs.latest) setState(outcome);
  }
  return { ...state, run };
}
