// Which class broke, since when and why.

// One incident for each class and metric, however many rules fire on it. The drop rule leads,
// since it knows when the trouble began.
function incidents(alerts) {
  const found = new Map();
  for (const alert of alerts) {
    const ended = alert.resolved_at && [alert.rule, alert.started_at];
    const id = JSON.stringify([segmentId(alert), alert.class, alert.metric, ended]);
    const others = found.get(id) ?? [];
    found.set(id, alert.rule === "drop" ? [alert, ...others] : [...others, alert]);
  }
  const shortfall = ([alert]) => alert.expected - alert.value;
  return [...found.values()].sort((one, other) => shortfall(other) - shortfall(one));
}

const alertsOn = (view, name) => view.alertsByClass.get(name) ?? [];

const isFiring = (view, name, metric) =>
  alertsOn(view, name).some((alert) => !alert.resolved_at && (!metric || alert.metric === metric));

function alertLink(alert, place) {
  const href = address(alert, alert.class);
  return html("a", { href, "data-focus": place + alert.metric + href },
    named(alert.class), ` ${alert.metric}`);
}

const headline = (alert) =>
  html("h2", {}, warning(), alertLink(alert, "firing"), " ",
    html("span", { class: "fall" }, alert.rule === "drop"
      ? `${score(alert.expected)} \u2192 ${score(alert.value)}`
      : `${score(alert.value)} < ${score(alert.expected)}`));

const sentences = (alerts) =>
  html("div", { class: "sentences" }, alerts.map(({ message }) => html("p", {}, message)));

function gravestIncident(view, alerts) {
  const [alert] = alerts;
  const since = Date.parse(alert.since);
  const today = view.live && iso(since).slice(0, 10) === iso(Date.now()).slice(0, 10);
  const rules = `${alerts.map(({ rule }) => rule).join(" and ")} alert${alerts[1] ? "s" : ""}`;
  return html("article", { class: "gravest" },
    html("div", { class: "what" },
      headline(alert), html("p", { class: "note" }, named(segmentName(alert)), DOT, rules)),
    html("dl", {},
      fact("Since", `${moment(since).slice(today ? 11 : 0, 16)} UTC`,
        view.live ? `${span(Date.now() - since)} ago` : "firing at the end"),
      fact("Why", alert.diagnosis,
        alert.drift_ratio == null ? "never occurs" : `drift ratio ${score(alert.drift_ratio)}`)),
    sentences(alerts));
}

const lesserIncident = (alerts) =>
  html("article", { class: "lesser" }, headline(alerts[0]), sentences(alerts));

// Why the absence of an alert may mean nothing.
function blindness({ kafka_down: down, missing_topics: missing, backlog }) {
  if (down) return "Kafka cannot be read, so these numbers may be old. The daemon's log says why.";
  if (backlog) {
    return "Reading a backlog: the numbers are behind, and new alerts are held until it is read.";
  }
  return missing?.length > 0 && `Kafka has no readable topic called ${missing.join(" or ")}.`;
}

function firingAlerts(view) {
  const blind = blindness(view);
  const firing = incidents(view.alerts.filter((alert) => !alert.resolved_at));
  const [shown, more] = shortened("firing", firing, 3);
  const calm = view.live
    ? "No alert is firing."
    : view.alerts.length
      ? `${plural(view.alerts.length, "alert")} would have been raised, and ended.`
      : "No alert would have been raised.";
  const verdict = view.kind !== "report" && !blind &&
    html("strong", { class: (view.live || !view.alerts.length) && "calm" }, calm, " ");
  return html("section", { id: "alerts", "aria-label": "Alerts" },
    html("div", {}, blind && html("p", { class: "notice" }, blind)),
    firing.length > 0 && html("div", { class: "alert" },
      gravestIncident(view, shown[0]), shown.slice(1).map(lesserIncident), more),
    !firing.length && view.entry?.summary &&
      html("p", { class: "summary" }, verdict, view.entry.summary));
}

function alertLog(view) {
  const alerts = view.alerts.filter((alert) => !view.live || alert.resolved_at);
  const order = (one, other) => Date.parse(one.started_at) - Date.parse(other.started_at);
  alerts.sort(view.live ? (one, other) => order(other, one) : order);
  const [shown, more] = shortened("log", alerts, 8);
  const item = (alert) => {
    const length = span(Date.parse(alert.resolved_at) - Date.parse(alert.started_at));
    return html("li", {},
      html("p", {},
        alertLink(alert, alert.started_at + alert.rule),
        html("span", { class: "note" },
          `${DOT}${alert.rule} alert at ${moment(alert.started_at)} UTC${DOT}`,
          alert.resolved_at ? `${alert.outcome} after ${length}` : "firing at the end")),
      sentences([alert]));
  };
  const [title, hint] = view.live
    ? ["Recently ended alerts", "Newest first."]
    : [`${plural(alerts.length, "alert")} would have been raised`, "Oldest first."];
  return alerts.length > 0 && panel("log", title, hint, html("ol", {}, shown.map(item)), more);
}
