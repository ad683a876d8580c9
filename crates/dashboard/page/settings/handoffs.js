// The latest handoff jobs.

import { ago, clock, dotted, plural, sentence } from "../lib/format.js";
import { useLive } from "../lib/hooks.js";
import { tags } from "../lib/html.js";
import { badge, card, grid, pending, prose, quiet } from "../parts/basics.js";
import { origin, sessionLink, sessionTitle } from "../sessions/labels.js";

/** @import { Handoff } from "../lib/types.js" */

const { a, p, span } = tags;

const LISTED = 50;

/** @type {Record<Handoff["state"], import("../parts/basics.js").Tone>} */
const TONES = {
  open: "plain",
  waiting: "info",
  writing: "info",
  written: "good",
  skipped: "plain",
  failed: "bad",
};

/** For good, or in its last attempt. @param {Handoff} job */
export const hasFailed = ({ state, attempt_failed }) => state === "failed" || attempt_failed;

/** @param {Handoff} job */
function stateBadge(job) {
  if (job.attempt_failed) {
    return badge("warn", `${plural(job.attempts, "attempt")} failed`);
  }
  if (job.state === "written" && !job.commit) return badge("warn", "Not committed");
  return badge(TONES[job.state], job.state === "open" ? "Session open" : sentence(job.state));
}

export function Jobs() {
  /** @type {{ data?: Handoff[], failure?: Error }} */
  const { data: jobs, failure } = useLive("/handoffs", 2000);
  if (!jobs) return pending(failure);
  const rows = jobs.map((job) => [
    [
      job.task && p(job.task),
      p(
        { class: job.task ? "muted" : undefined },
        a({ href: sessionLink(job.session) }, sessionTitle(job.label)),
      ),
      p({ class: "muted" }, dotted(origin(job.label), job.commit)),
      job.note && p({ class: "muted" }, prose(job.note)),
      job.retry && p({ class: "muted" }, `It is tried again at ${clock(job.retry)}.`),
    ],
    stateBadge(job),
    ago(job.updated),
  ]);
  return card(
    "Recent jobs",
    rows.length >= LISTED && span({ class: "muted" }, `The last ${LISTED}`),
    rows.length
      ? grid("Recent jobs", [["Task"], ["State"], ["When", "when wide"]], rows)
      : quiet("None yet. One starts when a session ends in a repository that has a HANDOFF.md."),
  );
}
