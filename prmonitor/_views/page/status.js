// The top of the page: whether anything is wrong in any model, and what would go unnoticed.

import { html } from "./dom.js";
import { incidentList } from "./incidents.js";
import { notice } from "./notices.js";
import { listed, moment, named, plural, segmentName } from "./words.js";

// Why the absence of an alert may mean nothing. An outage that lasts is an incident instead.
function blindness({ kafka_down: kafka, sql_down: sql, missing_topics: missing, backlog, alerts }) {
  const isRaised = (source) =>
    alerts.some((each) => !each.resolved_at && each.metric === "source" && each.class === source);
  const down = [
    ...(kafka ? [["kafka", "Kafka"]] : []),
    ...(sql ?? []).map((name) => [`sql/${name}`, `The SQL source ${name}`]),
  ];
  return [
    ...down.filter(([source]) => !isRaised(source)).map(([, name]) =>
      `${name} cannot be read, so these numbers may be old. The daemon's log says why.`),
    !kafka && backlog &&
      "Reading a backlog: the numbers are behind, and new alerts are held until it is read.",
    !kafka && missing?.length > 0 && `Kafka has no readable topic called ${missing.join(" or ")}.`,
  ].filter(Boolean);
}

const modelCount = (view) => new Set(view.present.map(({ model }) => model)).size;

function unwatchedList(view) {
  const item = ({ rules, models, note, until }) => html("li", {},
    modelCount(view) > 1 && [listed(models.map(named)), ": "], listed(rules),
    rules.length > 1 ? " are learning" : " is learning",
    until && ` until ${moment(until).slice(0, 16)} UTC`, `. ${note}`);
  return view.unwatched?.length > 0 && html("div", { id: "unwatched" },
    html("h3", {}, "Not yet fully watched"), html("ol", {}, view.unwatched.map(item)));
}

function verdict(view) {
  if (view.live) {
    const models = view.present ? modelCount(view) : 0;
    const open = view.incidents.some((each) => !each.resolved_at);
    const scope = models > 1 ? ` in any of ${plural(models, "model")}` : "";
    return models > 0 && !open && !view.failure && html("p", { class: "summary" },
      html("strong", { class: "calm" }, `No alert is firing${view.period ? " now" : ""}${scope}.`));
  }
  return !view.incidents.length && view.entry?.summary && html("p", { class: "summary" },
    view.kind === "backtest" &&
      html("strong", { class: "calm" }, "No alert would have been raised. "),
    view.models.length > 1 && html("strong", {}, named(segmentName(view.entry)), ": "),
    view.entry.summary);
}

export function daemonStatus(view) {
  const blind = blindness(view);
  return html("section", { id: "alerts", "aria-label": "Incidents", tabindex: -1 },
    html("div", {}, blind.map((text) => notice(text)), !blind.length && verdict(view)),
    html("div", {}, incidentList(view)),
    unwatchedList(view));
}
