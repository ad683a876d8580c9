// Whatever is wrong, with its fix.

import { plural } from "../lib/format.js";
import { useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { prose } from "../parts/basics.js";
import { clientName } from "../sessions/labels.js";
import { hasFailed } from "../settings/handoffs.js";
import { reachedLimits } from "./limits.js";

/** @import { About, AwakeStatus, Handoff, HotspotStatus, Overflow } from "../lib/types.js" */

const { a, h2, li, section, ul } = tags;

/** @param {{ about?: About, overflow?: Overflow, unpriced: number }} props */
export function Attention({ about, overflow, unpriced }) {
  /** @type {{ data?: Handoff[] }} */
  const { data: handoffs } = useLive("/handoffs", 10_000);
  /** @type {{ data?: AwakeStatus }} */
  const { data: awake } = useLive(about?.awake ? "/machine/awake" : null, 60_000);
  /** @type {{ data?: HotspotStatus }} */
  const { data: hotspot } = useLive(about?.hotspot ? "/machine/hotspot" : null, 60_000);

  const latest = handoffs?.find((job) => job.state === "written" || hasFailed(job));
  const items = [
    ...(about?.problems ?? []).map((text) => li(prose(text))),
    ...inSettings("overflow", overflowProblems(overflow)),
    ...inSettings(
      "handoffs",
      latest && hasFailed(latest) ? [`a handoff failed: ${latest.note}`] : [],
    ),
    ...inSettings("lid", awake?.problems),
    ...inSettings("hotspot", hotspot?.problems),
  ];
  if (unpriced > 0) {
    const remedy = 'set the prices under `[models."ID"]` with `pauseless config edit`';
    items.push(
      li(
        prose(`the dollars leave out ${plural(unpriced, "request")} to unknown models: ${remedy}`),
      ),
    );
  }
  return (
    items.length > 0 &&
    section(
      { class: "notice warn", "aria-label": "Needs attention" },
      h2("Needs attention"),
      ul({ class: "bullets" }, items),
    )
  );
}

/** @param {string} section @param {string[]} texts */
const inSettings = (section, texts = []) =>
  texts.map((text) =>
    li(
      prose(text.replace(/\.$/, "")),
      ". ",
      a({ href: `#/settings/${section}` }, "Open its settings"),
    ),
  );

/** @param {Overflow | undefined} overflow */
function overflowProblems(overflow) {
  if (!overflow) return [];
  const { secondaries, mode, problem } = overflow;
  const forced = Object.entries(mode === "on" ? secondaries : {}).map(
    ([id, name]) => `overflow is forced on, so the requests of ${clientName(id)} go to ${name}`,
  );
  return [...reachedLimits(overflow), ...forced, ...(problem ? [problem] : [])];
}
