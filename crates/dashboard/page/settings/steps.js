// A test that reports each of its steps.

import { sentence } from "../lib/format.js";
import { tags } from "../lib/html.js";
import { badge, withCode } from "../parts/basics.js";

const { li, ol, span, strong } = tags;

/** @param {import("../lib/types.js").Check[]} all */
export const steps = (all) =>
  ol(
    { class: "lines steps" },
    all.map(({ name, ok, detail }) =>
      li(
        ok ? badge("good", "Passed") : badge("bad", "Failed"),
        span(
          strong(`${sentence(name)}:`),
          " ",
          withCode(detail.replace(/^pauseless overflow: /, "")),
        ),
      ),
    ),
  );
