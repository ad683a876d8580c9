// The page's addresses.

/** @type {Record<string, string>} */
const FIRST_TABS = { overview: "7", settings: "compaction" };

/** The parts of the address, with what it leaves out filled in. Empty if it cannot be read. */
export function currentRoute() {
  try {
    const parts = location.hash.replace(/^#/, "").split("/").filter(Boolean);
    const [view = "overview", ...rest] = parts.map(decodeURIComponent);
    const first = Object.hasOwn(FIRST_TABS, view) ? FIRST_TABS[view] : undefined;
    return first && !rest.length ? [view, first] : [view, ...rest];
  } catch {
    return [];
  }
}

/** @param {(string | null | undefined)[]} parts Those that are missing are left out. */
export const link = (...parts) =>
  `#/${parts.flatMap((part) => (part ? encodeURIComponent(part) : [])).join("/")}`;
