// The latest handoff jobs.

import { ago, folderName, sentence } from "../lib/format.js";
import { useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { badge, card, grid, pending, prose, quiet } from "../parts/basics.js";

/** @import { Handoff } from "../lib/types.js" */

const { p } = tags;

/** @type {Record<Handoff["state"], import("../parts/basics.js").Tone>} */
const TONES = {
  open: "plain",
  waiting: "info",
  writing: "info",
  written: "good",
  skipped: "plain",
  failed: "bad",
};

export function Jobs() {
  /** @type {{ data?: Handoff[], failure?: Error }} */
  const { data: jobs, failure } = useLive("/handoffs", 2000);
  if (!jobs) return pending(failure);
  const rows = jobs.map((job) => [
    [
      p(job.task ?? folderName(job.repository)),
      p(
        { class: "muted" },
        [job.task && folderName(job.repository), job.branch, job.commit]
          .filter(Boolean)
          .join(" · "),
      ),
      job.note && p({ class: "muted" }, prose(job.note)),
    ],
    badge(TONES[job.state], sentence(job.state)),
    ago(job.updated),
  ]);
  return card(
    "Recent jobs",
    null,
    rows.length
      ? grid("Recent jobs", [["Task"], ["State"], ["When", "when"]], rows)
      : quiet("None yet. One starts when a session ends in a repository that has a HANDOFF.md."),
  );
}
