// Data that stays current, and actions that may fail.

import { useLayoutEffect, useState } from "../vendor/hooks.js";
import { getText } from "./api.js";
import { useKept } from "./kept.js";

/** @import { Failure } from "./api.js" */

/** A slow answer is asked for less often, so an open page takes at most this share of a core. */
const DUTY = 1 / 30;
const MAX_WAIT = 15_000;

/** @template T @typedef {{ data?: T, failure?: Failure, isStale: boolean }} Live */

/**
 * Reads a route again and again while the page is visible, and at once after any action. When the
 * path changes, the old data stays until the new has come, and `isStale` says so.
 * @param {string | null} path `null` reads nothing.
 * @param {number} every Milliseconds. With `Infinity`, only an action has it read again.
 * @returns {Live<any>}
 */
export function useLive(path, every = 1000) {
  const [state, setState] = useState(
    /** @type {{ path?: string, data?: unknown, failure?: Failure }} */ ({}),
  );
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
      if (typeof answer !== "string") {
        // With no gateway, the last answer is the best there is. A refusal says that it is wrong.
        const stays = (/** @type {typeof state} */ old) => old.path === route && !answer.status;
        setState((old) => ({ ...(stays(old) && old), path: route, failure: answer }));
      } else if (answer !== known) setState({ path: route, data: JSON.parse(answer) });
      known = typeof answer === "string" ? answer : "";
      if (every === Infinity) return;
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
  return { data: state.data, failure: state.failure, isStale: state.path !== path };
}

/**
 * The outcome of the latest piece of work that was given to `run`. While that is under way there
 * is none, so an earlier one cannot pass for it.
 * @template T
 * @typedef {{
 *   busy?: boolean, result?: T, error?: string, run: (work: () => Promise<T>) => Promise<void>
 * }} Action
 */

/** @param {string} [key] With one, the outcome is kept when the view is left. @returns {Action<any>} */
export function useAction(key) {
  const [own, shared] = [useState({}), useKept(`action ${key}`, {})];
  const [state, setState] = key ? shared : own;
  const [runs] = useState({ latest: 0 });
  /** @param {() => Promise<unknown>} work */
  async function run(work) {
    const number = ++runs.latest;
    setState({ busy: true });
    const outcome = await work().then(
      (result) => ({ result }),
      (error) => ({ error: error.message }),
    );
    if (number === runs.latest) setState(outcome);
  }
  return { ...state, run };
}
