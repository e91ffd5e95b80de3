// The two ranked charts: every precision and recall, and every drift ratio.

const FIRST_ROWS = 10;

function axis(title, ticks) {
  const anchor = (at) => (at === 0 ? "start" : at === 1 ? "end" : "middle");
  return heading([hidden(title), svg("svg", { class: "axis", "aria-hidden": "true" },
    ticks.map(([at, text]) =>
      svg("text", { x: percent(at), y: 12, "text-anchor": anchor(at) }, text)))], "chart");
}

const upright = (at, kind, y1 = 0, y2 = "100%") =>
  svg("line", { class: kind, x1: percent(at), x2: percent(at), y1, y2 });

// A bar between two shares of the width, under the whiskers of its interval.
function barCell({ from, to, interval, kind, grid, label }, ...marks) {
  const [x, width] = [percent(Math.min(from, to)), percent(Math.abs(to - from))];
  return html("td", { class: "chart" }, svg("svg", { role: "img" },
    svg("title", {}, label),
    grid.map((at) => upright(at, "grid")),
    svg("rect", { class: `bar ${kind}`, x, width, y: 7, height: 14, rx: 2 }),
    marks,
    interval && [
      svg("line", {
        class: "whisker", x1: percent(interval[0]), x2: percent(interval[1]), y1: 14, y2: 14,
      }),
      interval.map((end) => upright(end, "whisker", 10, 18)),
    ]));
}

const key = (shape, text) =>
  html("span", { class: "key" }, svg("svg", { "aria-hidden": "true" }, shape), text);

const keyLine = (kind) => svg("line", { class: kind, x1: 0, x2: 20, y1: 6, y2: 6 });

const matching = (view) =>
  view.entry.classes.filter((each) => each.class.toLowerCase().includes(view.find.toLowerCase()));

function classRow(view, name, firing, place, ...cells) {
  const kinds = [firing && "firing", name === view.name && "chosen"].filter(Boolean);
  return html("tr", { class: kinds.join(" ") },
    html("th", { scope: "row" },
      html("div", {}, firing && warning(), classLink(view, name, place))),
    cells);
}

function rankedScores(view) {
  const { classes } = view.entry;
  const streams = matching(view).flatMap((each) => [
    { each, metric: "recall", value: each.recall, support: each.actual },
    { each, metric: "precision", value: each.precision, support: each.predicted },
  ]);
  streams.sort((one, other) =>
    (one.value ?? 2) - (other.value ?? 2) || other.support - one.support);
  const [shown, more] = shortened("scores", streams, FIRST_ROWS,
    ({ each, metric }) => isFiring(view, each.class, metric));
  const row = ({ each, metric, value, support }) => {
    const interval = each.intervals[metric];
    const floor = each.floor ? `; floor ${score(each.floor)}` : "";
    const undefinedBecause = metric === "recall" ? "never occurs" : "never predicted";
    return classRow(view, each.class, isFiring(view, each.class, metric), metric,
      html("td", { class: "metric" }, metric),
      numberCell(score(value), "value"),
      value == null
        ? html("td", { class: "chart note" }, undefinedBecause)
        : barCell({
          from: 0, to: value, interval, kind: metric, grid: [0, 0.25, 0.5, 0.75, 1],
          label: `95% interval ${range(interval)}${floor}`,
        }, each.floor && upright(each.floor, "floor")),
      numberCell(count(support), "support"));
  };
  const swatch = (kind) =>
    svg("rect", { class: `bar ${kind}`, y: 1, width: 19, height: 10, rx: 2 });
  return panel("scores", "Precision and recall, worst first",
    [
      key(swatch("recall"), "recall"),
      key(swatch("precision"), "precision"),
      key([keyLine("whisker"), upright(0, "whisker", 2, 10), upright(1, "whisker", 2, 10)],
        "95% interval"),
      classes.some((each) => each.floor) && key(upright(0.5, "floor"), "floor"),
    ],
    html("div", {}, (view.find || 2 * classes.length > FIRST_ROWS) && html("input", {
      id: "find", type: "search", "aria-label": "Find a class", "data-focus": "find",
      placeholder: `Find among ${plural(classes.length, "class", "classes")}`,
    })),
    table([
      heading("Class", "class"), heading("Metric", "metric"), heading("Value", "number value"),
      axis("Interval", [[0, "0"], [0.5, "0.5"], [1, "1"]]), heading("Labels", "number support"),
    ], shown.map(row), { class: "ranked" }),
    more,
    !streams.length && html("p", { class: "note" }, "No class matches."));
}

// The factor by which a class's ratio is surely off. By the ratio itself, the rarest would lead.
function sureDrift({ predicted, actual, intervals: { drift_ratio: interval } }) {
  // One count is 0, where by the rule of three it might as well have been 3.
  if (!interval) return (predicted + actual) / 3;
  return Math.max(interval[0], 1 / interval[1]);
}

function driftRatios(view) {
  const classes = matching(view).filter((each) => each.predicted + each.actual);
  classes.sort((one, other) => sureDrift(other) - sureDrift(one));
  const [shown, more] = shortened("drift", classes, FIRST_ROWS,
    (each) => isFiring(view, each.class));
  const far = shown.some(({ drift_ratio: ratio }) => ratio != null && (ratio < 0.5 || ratio > 2));
  const place = (ratio) => Math.min(1, Math.max(0, 0.5 + Math.log2(ratio) / (far ? 6 : 2)));
  const ticks = far ? [[0, "1/8"], [0.5, "1"], [1, "8"]] : [[0, "1/2"], [0.5, "1"], [1, "2"]];
  const row = (each) => {
    const interval = each.intervals.drift_ratio;
    return classRow(view, each.class, isFiring(view, each.class), "drift",
      numberCell(each.drift_ratio?.toFixed(2) ?? NONE, "value"),
      each.drift_ratio == null
        ? html("td", { class: "chart note" }, "never occurs")
        : barCell({
          from: 0.5, to: place(each.drift_ratio), interval: interval?.map(place), kind: "drift",
          grid: far ? [0, 1, 2, 4, 5, 6].map((sixths) => sixths / 6) : [0, 1],
          label: interval ? `95% interval ${range(interval)}` : "never predicted",
        }, upright(0.5, "centre")),
      numberCell(count(each.predicted), "support"),
      numberCell(count(each.actual), "support"));
  };
  return panel("drift", "Drift ratio, clearest first",
    "Predicted \u00f7 actual. Below 1 the model is shy of a class; " +
      "above 1 it guesses it too often.",
    table([
      heading("Class", "class"), heading("Ratio", "number value"),
      axis("Interval", ticks),
      heading("Predicted", "number support"), heading("Actual", "number support"),
    ], shown.map(row), { class: "ranked" }),
    more);
}
