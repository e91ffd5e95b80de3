// The page's frame, and what it says when there is nothing to chart.

function header(view) {
  const { models, entry } = view;
  // In order of name, so that the list does not move under the pointer.
  const options = models.map((model) => [segmentName(model), model])
    .sort(([one], [other]) => one.localeCompare(other, "en", { numeric: true }))
    .map(([name, model]) => html("option", { value: address(model) }, name));
  const windowLink = (window) => html("a", {
    href: `#${new URLSearchParams({ ...chosen(), window })}`,
    "aria-current": window === view.window && "true",
    "data-focus": `window${window}`,
  }, window);
  const state = view.live
    ? html("span", { class: view.failure ? "offline" : "online" },
      view.failure ? "Offline" : "Live")
    : `${plural(view.accepted, "event")}${DOT}${count(view.rejected)} rejected`;
  return html("header", {},
    html("h1", {},
      svg("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" },
        svg("path", { class: "low", d: "M1 1h6v4H1z" }),
        svg("path", { d: "M1 6h12v4H1zM1 11h14v4H1z" })),
      "prmonitor", !view.live && html("span", {}, ` ${view.kind}`)),
    html("div", { class: "choices" },
      entry && html("label", {}, "Model", html("select", { id: "model" }, options)),
      entry && view.live && html("nav", { "aria-label": "Window" },
        "Window", html("div", {}, view.windows.map(windowLink)))),
    html("p", { class: "state" }, state));
}

function tiles(view) {
  const { worst, accuracy, macro_f1: macroF1, events, classes } = view.entry;
  return html("dl", { id: "tiles" },
    fact("Worst metric", score(worst.value), [named(worst.class), ` ${worst.metric}`]),
    fact("Accuracy", score(accuracy), "of all events"),
    fact("Macro F1", score(macroF1), plural(classes.length, "class", "classes")),
    fact("Labelled events", count(events), view.live ? `last ${view.window}` : "in all"));
}

function modelTable(view) {
  const firing = new Set(view.alerts.filter((alert) => !alert.resolved_at).map(segmentId));
  const [shown, more] = shortened("models", view.models, FIRST_ROWS,
    (model) => firing.has(segmentId(model)));
  const row = (model) => {
    const { worst } = model;
    const [id, href] = [segmentId(model), address(model)];
    const current = id === segmentId(view.entry);
    return html("tr", { class: `${firing.has(id) ? "firing" : ""} ${current ? "chosen" : ""}` },
      html("th", { scope: "row" }, html("div", {}, firing.has(id) && warning(),
        html("a", { href, "aria-current": current && "true", "data-focus": `model${href}` },
          named(segmentName(model))))),
      html("td", {}, worst
        ? html("div", {}, named(worst.class), html("span", { class: "note" }, worst.metric))
        : html("span", { class: "note" }, "silent")),
      numberCell(score(worst?.value), "value"),
      numberCell(score(model.accuracy), "accuracy"),
      numberCell(count(model.events), "support"));
  };
  return view.models.length > 1 && panel("models", "Models, worst first",
    "Each version and group is counted apart.",
    table([
      heading("Model"), heading("Worst metric"), heading("Value", "number value"),
      heading("Accuracy", "number accuracy"), heading("Events", "number support"),
    ], shown.map(row), { class: "ranked" }),
    more);
}

function rejectedEvents({ lastRejects }) {
  const counts = Object.entries(lastRejects?.counts ?? {}).filter(([, number]) => number);
  const total = counts.reduce((sum, [, number]) => sum + number, 0);
  return total > 0 && panel("rejects", `${count(total)} rejected`,
    counts.map(([reason, number]) => `${reason} ${count(number)}`).join(DOT),
    html("ol", {}, lastRejects.last.slice(0, 3).map(({ at, source, reason, detail }) =>
      html("li", {},
        html("p", { class: "note" }, `${moment(at)} UTC${DOT}${source}${DOT}${reason}`),
        html("p", {}, detail)))));
}

function nothingYet(view) {
  if (!view.live) return panel("empty", "No labelled events", "The files held nothing to score.");
  const example = `curl ${endpoint("api/v1/events")} \\
  -H 'Content-Type: application/json' \\
  -d '{"model": "fruit", "prediction": "apple", "label": "lemon"}'`;
  return panel("empty", "Waiting for the first labelled event",
    "This page fills in by itself as soon as one arrives.",
    html("div", {},
      view.waiting > 0 && html("p", {},
        `${plural(view.waiting, "prediction is", "predictions are")} waiting for a label.`),
      view.topics.length > 0 &&
        html("p", {}, "Reading from Kafka: ", html("code", {}, view.topics.join(", "))),
      view.ingest && (view.plain
        ? [html("p", {}, "Send one over HTTP:"), html("pre", { tabindex: 0 }, example)]
        : html("p", {}, "Taking posts at ", html("code", {}, endpoint("api/v1/events").href)))),
    html("p", {}, "To see how your messages would be read, run ",
      html("code", {}, "prmonitor check -c FILE SAMPLE"), ". To watch a class break, run ",
      html("code", {}, "prmonitor demo"), "."));
}

function silence(view) {
  if (!view.live) return nothingYet(view);
  const newest = Date.parse(view.segment.newest);
  return panel("empty", `No labelled events in the last ${view.window}`,
    [named(segmentName(view.entry)), ` has none newer than ${moment(newest)} UTC, `,
      `${span(Date.now() - newest)} ago. Try a longer window, or check what sends its events.`]);
}

function charts(view) {
  const wordy = view.entry.classes.some((each) => each.class.length > 11) ? "wordy" : "";
  return [
    tiles(view),
    html("div", { class: `charts ${view.kind} ${wordy}` },
      rankedScores(view), view.kind !== "report" && classHistory(view),
      driftRatios(view), heatMap(view)),
  ];
}

// A part that comes and goes keeps an empty place, so that `patch` finds the rest unmoved.
function page(view) {
  const content = view.entry?.worst ? charts : view.entry ? silence : nothingYet;
  return html("div", { id: "page", class: view.failure && "stale" },
    header(view),
    html("main", {},
      html("div", { role: "status" }, view.failure && html("p", { class: "notice" },
        `The daemon does not answer (${view.failure}). `,
        view.loadedAt ? `These numbers are from ${moment(view.loadedAt)} UTC.` : "Retrying.")),
      view.warnings?.map((text) => html("p", { class: "notice" }, `Warning: ${text}`)),
      firingAlerts(view),
      html("div", {}, (!view.live || view.loadedAt) && content(view)),
      html("div", {}, !view.live && alertLog(view)),
      html("div", {}, view.entry && modelTable(view)),
      html("div", {}, view.live && alertLog(view)),
      html("div", {}, rejectedEvents(view))),
    view.live && html("footer", {}, ["metrics", "api/v1/report", "api/v1/alerts"]
      .map((path) => html("a", { href: path }, `/${path}`))));
}
