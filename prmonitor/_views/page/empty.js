// What the page says when there is nothing to chart.

import { endpoint } from "./address.js";
import { posting } from "./commands.js";
import { html, panel } from "./dom.js";
import { ago, moment, named, plural, segmentName } from "./words.js";

export function nothingYet(view) {
  if (!view.live) return panel("empty", "No labelled events", "The files held nothing to score.");
  if (view.period) {
    return panel("empty", "Nothing is kept of that period", view.keeps_history
      ? "The model had no events then, or they are older than history.keep."
      : "No window holds it, and the config turns the history off.");
  }
  return panel("empty", "Waiting for the first labelled event",
    "This page fills in by itself as soon as one arrives.",
    html("div", {},
      view.stray_labels > 0 && html("p", {},
        `${plural(view.stray_labels, "label has", "labels have")} found no prediction.`),
      view.topics.length > 0 &&
        html("p", {}, "Reading from Kafka: ", html("code", {}, view.topics.join(", "))),
      view.ingest && (view.example
        ? [html("p", {}, "Send some over HTTP:"), posting(view, view.example)]
        : html("p", {}, "Taking posts at ", html("code", {}, endpoint("api/v1/events").href)))),
    html("p", {}, "To see how your messages would be read, run ",
      html("code", {}, "prmonitor check -c FILE SAMPLE"), ". To watch a class break, run ",
      html("code", {}, "prmonitor demo"), "."));
}

export function silence(view) {
  if ((!view.live || view.period) && !view.entry.estimated) return nothingYet(view);
  const [{ newest }, note] = [view.entry, view.entry.estimated?.note];
  const name = named(segmentName(view.entry));
  if (!newest) {
    return panel("empty", "No labels yet", [name, " has only predictions so far. ", note]);
  }
  return panel("empty", `No labelled events in the last ${view.window}`,
    [name, ` has none newer than ${moment(newest)} UTC, ${ago(view, newest)}. `,
      "Try a longer window, or check what sends its events."]);
}
