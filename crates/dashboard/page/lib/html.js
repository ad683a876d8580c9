// Elements as functions: `p({ class: "note" }, "text")`. A string is only ever text.

import { h, isValidElement } from "../vendor/preact.js";

/** @import { ComponentChildren, JSX, VNode } from "preact" */

/**
 * @template {keyof JSX.IntrinsicElements} Name
 * @typedef {(
 *   first?: JSX.IntrinsicElements[Name] | VNode<any> | string | number | boolean | null | unknown[],
 *   ...children: ComponentChildren[]
 * ) => VNode<any>} Tag
 */

export const tags = /** @type {{ [Name in keyof JSX.IntrinsicElements]: Tag<Name> }} */ (
  new Proxy({}, { get: (_, name) => element.bind(null, String(name)) })
);

/** @param {string} name @param {any} first @param {ComponentChildren[]} rest */
function element(name, first, ...rest) {
  const isProps = typeof first === "object" && !Array.isArray(first) && !isValidElement(first);
  return isProps ? h(name, first, ...rest) : h(name, null, first, ...rest);
}
