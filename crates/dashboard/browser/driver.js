// Chromium for the tests in tests/dashboard/page. Each line of standard input is a step's name
// and its arguments, as a JSON array, and is answered by a line with its value or its error.

import { createInterface } from "node:readline";
import axe from "axe-core";
import { chromium } from "playwright-core";

/** @typedef {Parameters<import("playwright-core").Page["getByRole"]>[0]} Role */

const browser = await chromium.launch({
  executablePath: process.env.PAUSELESS_TEST_CHROMIUM,
  args: ["--disable-gpu", "--disable-quic"],
});
const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, locale: "en-US" });
page.setDefaultTimeout(120_000);

/** @type {string[]} */
const complaints = [];
page.on("pageerror", (error) => complaints.push(error.message));
page.on("console", (message) => {
  // The browser itself logs each refusal by the API, which tests provoke.
  const isRefusal = /status of (401|409|428)/.test(message.text());
  if (["error", "warning"].includes(message.type()) && !isRefusal) {
    complaints.push(`${message.text()} (${message.location().url})`);
  }
});

/** @param {Role} role @param {string} name */
const find = (role, name) => page.getByRole(role, { name, exact: true });
/** @param {string} label */
const field = (label) => page.getByLabel(label, { exact: true });

/** @type {Record<string, (...args: any[]) => Promise<unknown>>} */
const steps = {
  open: (url) => page.goto(url, { waitUntil: "commit" }).then(() => {}),
  click: (role, name) => find(role, name).first().click(),
  clickText: (text) => page.getByText(text).first().click(),
  press: (key) => page.keyboard.press(key),
  focus: (selector) => page.locator(selector).focus(),
  sees: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
  seesIn: (role, name, text) => find(role, name).getByText(text).first().waitFor(),
  /** Waits until no such text is shown. */
  seesNo: (text) =>
    page.getByText(text).filter({ visible: true }).first().waitFor({ state: "hidden" }),
  back: () => page.goBack({ waitUntil: "commit" }).then(() => {}),
  value: (label) => field(label).inputValue(),
  count: (selector) => page.locator(selector).count(),
  evaluate: (script) => page.evaluate(script),
  async set(label, value) {
    const kind = await field(label).evaluate((/** @type {HTMLInputElement} */ it) => it.type);
    if (kind === "checkbox") return field(label).setChecked(value === "true");
    if (kind === "select-one") return field(label).selectOption(value);
    await field(label).fill(value);
    await field(label).blur();
  },
  async look(width, height, colorScheme) {
    await page.setViewportSize({ width, height });
    await page.emulateMedia({ colorScheme });
  },
  screenshot: (path, fullPage) => page.screenshot({ path, fullPage }).then(() => {}),
  /** Milliseconds from following a link until the frame that shows the selector. */
  timeView: (hash, selector) =>
    page.evaluate(
      async ([hash, selector]) => {
        const start = performance.now();
        location.hash = hash;
        do await new Promise(requestAnimationFrame);
        while (!document.querySelector(selector));
        return performance.now() - start;
      },
      [hash, selector],
    ),
  /** What is wrong with the page as it stands, and what its console has had to say. */
  async faults() {
    await page.locator(".loading:visible").first().waitFor({ state: "detached" });
    /** @type {import("axe-core").AxeResults} */
    const { violations } = await page.evaluate(`${axe.source}; axe.run({ preload: false })`);
    const grave = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    const spills = await page.evaluate(() => document.documentElement.scrollWidth > innerWidth);
    return [
      ...complaints,
      ...grave.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`)),
      ...(spills ? ["the page is wider than the window"] : []),
    ];
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);
  try {
    const step = steps[name];
    if (!step) throw new Error(`there is no step ${name}`);
    console.log(JSON.stringify({ value: await step(...args) }));
  } catch (error) {
    const shown = await page.innerText("body");
    console.log(JSON.stringify({ error: [error, ...complaints, shown].join("\n") }));
  }
}
await browser.close();
