// Questions that need an answer before anything happens.

import { tags } from "../lib/html.js";
import { render } from "../vendor/preact.js";
import { prose } from "./basics.js";

const { button, dialog, form, h2, p } = tags;

/** Whether the user agrees. @param {string} title @param {string} text @param {string} yes */
export function ask(title, text, yes) {
  const holder = document.body.appendChild(document.createElement("div"));
  return new Promise((resolve) => {
    /** @param {{ currentTarget: HTMLDialogElement }} event */
    const onClose = ({ currentTarget }) => {
      resolve(currentTarget.returnValue === "yes");
      holder.remove();
    };
    const answers = form(
      { method: "dialog", class: "row" },
      button({ autofocus: true }, "Cancel"),
      button({ value: "yes", class: "danger" }, yes),
    );
    render(dialog({ "aria-label": title, onClose }, h2(title), p(prose(text)), answers), holder);
    const shown = holder.querySelector("dialog");
    shown?.showModal();
    // Over another view, the question would seem to be about that.
    addEventListener("hashchange", () => shown?.close(), { once: true });
  });
}
