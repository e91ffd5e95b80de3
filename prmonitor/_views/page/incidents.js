// What broke, where and since when, with examples and the command that accepts it.

import { endpoint } from "./address.js";
import {
  alertLink, BOUNDED, current, fall, gravestFirst, incidentLink, leading,
} from "./alerts.js";
import { fact, html, note } from "./dom.js";
import { shortened } from "./lists.js";
import { warning } from "./marks.js";
import { blindness, notice } from "./notices.js";
import { ago, DOT, iso, moment, named, score, segmentName } from "./words.js";

function headline(incident) {
  const [alert] = leading(incident);
  return html("h2", {}, incident.severity !== "info" && warning(), alertLink(alert, incident.id),
    " ", html("span", { class: "fall" }, fall(alert)));
}

function facts(view, incident) {
  const { where, since, resolved_at: end } = incident;
  const [alert] = leading(incident);
  const today = view.live && iso(since).slice(0, 10) === iso(view.now).slice(0, 10);
  const clock = (time) => `${moment(time).slice(today ? 11 : 0, 16)} UTC`;
  return html("dl", {},
    where && fact("Where", named(where.value), named(where.attribute)),
    fact("Since", clock(since), view.live ? ago(view, since) : !end && "firing at the end"),
    end && fact("Ended", clock(end), alert.outcome),
    fact("Why", alert.diagnosis,
      alert.drift_ratio != null && `drift ratio ${score(alert.drift_ratio)}`));
}

function exampleList(view, { id, examples }) {
  const [shown, more] = shortened(view, `examples.${id}`, examples, 3);
  const item = (each) => html("li", {},
    /^https?:\/\//.test(each.url)
      ? html("a", { href: each.url, target: "_blank", rel: "noreferrer" }, named(each.id))
      : html("code", {}, named(each.id)),
    " ", named(each.label), " taken for ", named(each.prediction),
    html("span", { class: "note" }, each.score != null && `${DOT}score ${score(each.score)}`,
      DOT, moment(each.timestamp).slice(view.live ? 11 : 0)));
  return examples.length > 0 && html("div", { class: "examples" },
    html("h3", {}, "Examples"), html("ol", {}, shown.map(item)), more);
}

function acceptance(view, incident) {
  if (!view.live || incident.resolved_at || incident.alerts[0].metric === "source") return null;
  const url = endpoint("").href.replace(/\/$/, "");
  const quoted = /^[\w.:/-]+$/.test(url) ? url : `'${url.replaceAll("'", "%27")}'`;
  const learned = current(incident).some((alert) => !BOUNDED.includes(alert.rule));
  const bounded = current(incident).some((alert) => BOUNDED.includes(alert.rule));
  return html("div", { class: "accept" },
    html("h3", {}, "If this is the new normal"),
    learned && html("pre", { tabindex: 0 }, `prmonitor accept ${incident.id} --url ${quoted}`),
    note(learned && "With replicas, give each one's address. ",
      bounded && "A floor is lowered in the config."));
}

function opened(view, incident) {
  const alerts = leading(incident);
  const [shown, more] = shortened(view, `alerts.${incident.id}`, alerts, 2);
  return html("article", { class: "gravest" },
    html("div", { class: "what" }, headline(incident),
      note(incident.model && [named(segmentName(alerts[0])), DOT], incident.severity, DOT,
        incidentLink(incident, `incident ${incident.id}`))),
    facts(view, incident),
    html("div", { class: "sentences" },
      [...new Set([incident, ...shown].map(({ message }) => message))]
        .map((message) => html("p", {}, message)), more),
    exampleList(view, incident),
    acceptance(view, incident));
}

const lesser = (incident) => html("article", { class: "lesser" }, headline(incident),
  html("p", {}, incident.message, " ", incidentLink(incident, "Open this incident")));

export function incidentList(view) {
  const blind = blindness(view);
  const incidents = gravestFirst(view, view.incidents);
  const [[first, ...rest], more] = shortened(view, "incidents", incidents, 3);
  const grave = incidents.some((each) =>
    each.severity !== "info" && !(view.live && each.resolved_at));
  const verdict = view.kind !== "report" && !blind.length && html("strong", { class: "calm" },
    view.live ? "No alert is firing. " : "No alert would have been raised. ");
  return html("section", { id: "alerts", "aria-label": "Incidents" },
    html("div", {}, blind.map((text) => notice(text))),
    first && html("div", { class: grave ? "alert" : "alert mild" }, opened(view, first),
      rest.map((each) => (view.printing ? opened(view, each) : lesser(each))), more),
    !first && view.entry?.summary && html("p", { class: "summary" }, verdict, view.entry.summary));
}
