// Two versions side by side, with the verdict on the candidate.

import { setting } from "./address.js";
import { heading, html, numberCell, panel, table, wide } from "./dom.js";
import { marked } from "./estimates.js";
import { matching } from "./find.js";
import { FIRST_ROWS, shortened } from "./lists.js";
import { classRow } from "./rows.js";
import { count, listed, METRICS, named, plural } from "./words.js";

const VERDICTS = { worse: "worse", no_worse: "no worse", undecided: "undecided" };

// Oldest first.
const versionsOf = (models, { model: name }) =>
  [...new Set(models.filter((each) => each.model === name && each.version)
    .sort((one, other) => one.version_order - other.version_order).map((each) => each.version))];

// What the address names; failing that, the version on show against its neighbour in age.
export function versionPair(models, segment) {
  const versions = versionsOf(models, segment);
  if (versions.length < 2) return null;
  const known = (role) => versions.find((version) => version === setting(role));
  const candidate = known("candidate") ??
    versions[versions.indexOf(segment.version) + 1] ?? versions.at(-1);
  const others = versions.filter((version) => version !== candidate);
  const baseline = others.find((version) => version === known("baseline")) ??
    others[Math.max(0, versions.indexOf(candidate) - 1)];
  return { model: segment.model, baseline, candidate };
}

function versionMenus(view) {
  const versions = versionsOf(view.models, view.entry);
  const menu = (role) => html("label", {}, role,
    html("select", { "data-role": role, "data-value": view.comparison[role].version },
      versions.map((version) => html("option", { value: version }, version))));
  return html("div", { class: "choices" }, menu("baseline"), menu("candidate"));
}

export function versionTable(view) {
  const { comparison } = view;
  if (!comparison) return null;
  const { baseline, candidate, verdict, classes, window, paired, sequential } = comparison;
  const [shown, more] = shortened(view, "versions", matching(view, classes), FIRST_ROWS);
  const behind = (comparison.reverse?.classes ?? []).filter((each) => each.verdict === "worse");
  const row = (each) => classRow(view, each.class, each.verdict === "worse", "versions",
    html("td", { class: each.verdict }, VERDICTS[each.verdict]),
    METRICS.map((metric) =>
      [each.baseline, each.candidate].map((side) => numberCell(marked(side.figures[metric])))),
    numberCell(count(each.candidate.actual), "support"));
  return panel("versions",
    ["Version ", named(candidate.version), " against ", named(baseline.version)],
    [paired ? "On the events that both predicted"
      : sequential ? "Each over its own period" : "While both were running",
      window && `, in the last ${window}`,
      ", with all groups added up. The baseline, ", named(baseline.version),
      `, has ${plural(baseline.labels, "label")}, and the candidate, `, named(candidate.version),
      `, has ${count(candidate.labels)}.`],
    view.live && versionMenus(view),
    html("p", { class: `advice ${behind.length ? "" : verdict}` }, comparison.message,
      behind.length > 0 && [" Version ", named(baseline.version), " is the worse of the two, on ",
        listed(behind.map((each) => named(each.class))), "."]),
    wide(table([
      heading("Class"), heading("Verdict"),
      ["Precision", "Recall"].map((metric) => [baseline, candidate]
        .map(({ version }) => heading([metric, html("br"), named(version)], "number"))),
      heading(["Labels", html("br"), named(candidate.version)], "number support"),
    ], shown.map(row), { class: "listing" })),
    more);
}
