// The chosen class's scores: how they are spread, how true they are, and what a threshold trades.

import { setting } from "./address.js";
import { heading, html, note, numberCell, panel, percent, svg, table } from "./dom.js";
import { marked } from "./estimates.js";
import { key, swatch, traceKey, upright } from "./marks.js";
import { count, DOT, METRICS, NONE, named, percentage, score } from "./words.js";

const brief = (number) => `${Number(number.toPrecision(3))}`;

// Both axes run from 0 to 1. `across` and `up` label their ends.
function figure(title, keys, across, up, ...marks) {
  const anchors = ["start", "middle", "end"];
  return html("figure", {},
    html("figcaption", {}, html("h3", {}, title), note(keys)),
    html("div", { class: "frame" }, svg("svg", { class: "plot", role: "img", "aria-label": title },
      [0, 0.5, 1].map((share, at) => [
        svg("line", { class: "grid", x1: 0, x2: "100%", y1: percent(share), y2: percent(share) }),
        svg("text", { x: -8, y: percent(1 - share), dy: 4, "text-anchor": "end" }, up[at]),
        svg("text", { x: percent(share), y: "100%", dy: 18, "text-anchor": anchors[at] },
          across[at]),
      ]),
      marks)));
}

const UNIT = ["0", "0.5", "1"];

// Each point is its x, its y, and what it says under the pointer.
const curve = (kind, points) => svg("g", { class: kind },
  svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
    svg("polyline", { class: "trace", points: points.map(([x, y]) => `${x},${1 - y}`).join(" ") })),
  points.map(([x, y, text]) =>
    svg("circle", { cx: percent(x), cy: percent(1 - y), r: 2.5 }, svg("title", {}, text))));

// Each side as shares of its own total, or a rare class would not be seen.
function distribution({ edges, positives, negatives }, names) {
  const sides = [positives, negatives].map((counts) => {
    const total = counts.reduce((sum, number) => sum + number, 0);
    return counts.map((number) => number / (total || 1));
  });
  const [top, step] = [Math.max(...sides.flat()) || 1, 1 / positives.length];
  const kinds = ["recall", "precision"];
  const bar = (side, at) => svg("rect", {
    class: `bar ${kinds[side]}`, x: percent((at + side * 0.45) * step), width: percent(0.4 * step),
    y: percent(1 - sides[side][at] / top), height: percent(sides[side][at] / top),
  }, svg("title", {}, `${brief(edges[at])} to ${brief(edges[at + 1])}: ` +
    `${count(Math.round([positives, negatives][side][at]))} ${names[side]}`));
  return figure("Distribution", kinds.map((kind, side) => key(swatch(kind), names[side])),
    [brief(edges[0]), "score", brief(edges.at(-1))], ["0", "", `${percentage(top)}%`],
    sides.map((shares, side) => shares.map((_, at) => bar(side, at))));
}

const calibration = ({ reliability, calibration_error: error }) =>
  figure("Calibration",
    `How often a score comes true. On the diagonal is honest; the mean gap is ${score(error)}.`,
    ["0", "score", "1"], UNIT,
    svg("line", { class: "diagonal", x1: 0, y1: "100%", x2: "100%", y2: 0 }),
    curve("recall", reliability.map((each) => [each.score, each.observed,
      `score ${score(each.score)}: ${score(each.observed)} of ${count(Math.round(each.events))}`,
    ])));

// The nearest to the one in the address, or else the one with the best F1.
function chosenThreshold(thresholds) {
  const asked = Number.parseFloat(setting("threshold"));
  const distance = ({ threshold, precision, recall }) => (Number.isNaN(asked)
    ? 1 / precision + 1 / recall : Math.abs(threshold - asked));
  return thresholds.reduce((best, each) => (distance(each) < distance(best) ? each : best));
}

function tradeOff({ thresholds }) {
  const [low, high] = [thresholds[0].threshold, thresholds.at(-1).threshold];
  const place = ({ threshold }) => (threshold - low) / (high - low || 1);
  const points = (metric) => thresholds.map((each) => [
    place(each), each[metric],
    `from ${each.threshold}: precision ${score(each.precision)}, recall ${score(each.recall)}`,
  ]);
  return figure("Threshold trade-off",
    [METRICS.map((metric) => traceKey(metric, metric)),
      thresholds[0].estimated && "\u2248 all predictions"],
    [brief(low), "threshold", brief(high)], UNIT,
    METRICS.map((metric) => curve(metric, points(metric))),
    upright(place(chosenThreshold(thresholds)), "whisker"));
}

function thresholdChoice({ thresholds }) {
  const [daily, picked] = [thresholds[0].flagged_per_day != null, chosenThreshold(thresholds)];
  const columns = ["Precision", "Recall", daily ? "Flagged a day" : "Flagged"];
  const figures = (each) => {
    const flagged = daily ? each.flagged_per_day : each.flagged;
    const kind = each.estimated ? "estimated" : "exact";
    return [...METRICS.map((metric) => marked({ kind, value: each[metric] })),
      flagged == null ? NONE : count(Math.round(flagged))];
  };
  const row = (each) => html("tr", { class: each === picked && "chosen" },
    html("th", { scope: "row" }, `${each.threshold}`),
    figures(each).map((text) => numberCell(text)));
  const reading = html("p", { id: "reading" }, html("b", {}, `At ${picked.threshold} or more`),
    figures(picked).map((text, at) => [DOT, `${columns[at].toLowerCase()} `, text]));
  return html("div", { class: "thresholds" },
    html("label", { class: "choices" }, "Threshold", html("input", {
      id: "threshold", type: "range", max: thresholds.length - 1, "data-focus": "threshold",
      "data-value": thresholds.indexOf(picked), "aria-valuetext": reading.textContent,
      "data-steps": thresholds.map((each) => each.threshold).join(" "),
    })),
    reading,
    html("div", { class: "scroll", tabindex: 0 },
      table([heading("Threshold"), columns.map((text) => heading(text, "number"))],
        thresholds.map(row))));
}

export function scoreCharts(view) {
  const { scores, classes } = view.entry;
  if (!scores) return null;
  const name = scores.positive_class ?? view.name;
  const own = classes.find((each) => each.class === name) ?? {};
  const figures = [
    ["ROC AUC", own.roc_auc], ["average precision", own.average_precision],
    ["log loss", own.log_loss],
  ].filter(([, value]) => value != null).map(([term, value]) => `${term} ${score(value)}`);
  const names = scores.among === "predictions" ? ["right", "wrong"] : ["of the class", "of others"];
  return panel("curves", ["Scores of ", named(name)],
    ["Of the labelled events, unless marked \u2248. ",
      figures.length > 0 && `${figures.join(DOT)}. `, scores.note],
    own.advice?.map(({ message }) => html("p", { class: "advice" }, message)),
    own.distribution
      ? html("div", { class: "figures" }, distribution(own.distribution, names),
        own.reliability && calibration(own), own.thresholds?.length > 0 && tradeOff(own))
      : note("This class has no scores here, or is not among the worst, which alone are drawn."),
    own.thresholds?.length > 0 && thresholdChoice(own));
}
