// Keeps the page current, and answers the reader.

import { sendAcceptance } from "./accept.js";
import { here, modelAddress, setting } from "./address.js";
import { concerns, gravestFirst, hasClass, titleOf } from "./alerts.js";
import { gone } from "./choice.js";
import { ask, failureOf, fromDaemon, fromFile } from "./data.js";
import { legible, patch } from "./dom.js";
import { submittedPeriod } from "./period.js";
import { downloadQueue } from "./queue.js";
import { choices, page } from "./views.js";
import { DOT, segmentId } from "./words.js";

const POLL_EVERY = 2000;
const POLL_AT_LEAST_EVERY = 30e3;
// After this long with no answer the daemon is asked for a sign of life, and gets as long again.
const QUIET = 4000;

const embedded = JSON.parse(document.getElementById("data").textContent);
const plainTitle = document.title;
let view = { live: !embedded, kind: "live", models: [], alerts: [], incidents: [], ...embedded };
let round = 0;
let timer;
let pulse;

function isInSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// `focus` names the control that should have it. One that the keyboard is on stays in sight.
function render(news = {}, focus = document.activeElement.dataset?.focus) {
  view = { ...view, ...news };
  const followed = document.activeElement.matches(":focus-visible") &&
    isInSight(document.activeElement);
  patch(document.getElementById("page"), page(view));
  // These hold state that attributes do not.
  for (const control of document.querySelectorAll("[data-value]")) {
    if (control.value !== control.dataset.value) control.value = control.dataset.value;
  }
  const box = document.getElementById("find");
  if (box && box.value !== (setting("find") ?? "")) box.value = setting("find");
  if (focus && document.activeElement.dataset.focus !== focus) {
    document.querySelector(`[data-focus="${CSS.escape(focus)}"]`)?.focus({ preventScroll: true });
  }
  if (focus && followed && !isInSight(document.activeElement)) {
    document.activeElement.scrollIntoView({ block: "nearest" });
  }
  const [open] = gravestFirst(view, view.incidents)
    .filter((each) => view.live && !each.resolved_at && each.severity !== "info");
  document.title = open ? `\u25b2 ${legible(titleOf(open))}${DOT}${plainTitle}` : plainTitle;
}

// A large poll may rightly be slow or rare, so whether the daemon lives is asked apart from it.
function watchPulse() {
  clearTimeout(pulse);
  if (document.hidden) return;
  const mine = setTimeout(async () => {
    const failure = await ask("-/healthy", {}, { patience: QUIET }).then(() => null, failureOf);
    if (pulse !== mine) return; // a poll has been answered meanwhile
    watchPulse();
    if (failure) render({ failure });
    else if (view.failure) refresh();
  }, QUIET);
  pulse = mine;
}

async function refresh() {
  clearTimeout(timer);
  const [mine, began] = [++round, performance.now()];
  const news = embedded
    ? fromFile(view)
    : await fromDaemon(view).catch((error) => ({ failure: failureOf(error) }));
  if (mine !== round) return; // the reader has chosen something else meanwhile
  if (view.live && !document.hidden) {
    // Slow answers mean a large or busy daemon, of whose time a page should take a tenth at most.
    const pause = view.failure ? 0 : 10 * (performance.now() - began);
    timer = setTimeout(refresh, Math.max(Math.min(pause, POLL_AT_LEAST_EVERY), POLL_EVERY));
    watchPulse();
  }
  if (news.failure) return render(news);
  const firing = (news.alerts ?? view.alerts)
    .filter((alert) => !news.period && !alert.resolved_at && alert.severity !== "info");
  const own = firing
    .filter((alert) => news.entry && hasClass(alert) && concerns(alert, news.entry));
  const moved = view.period?.from !== news.period?.from || view.period?.to !== news.period?.to;
  render({
    ...news, firing, firingByClass: Map.groupBy(own, (alert) => alert.class),
    gone: gone({ ...view, ...news }), hash: location.hash,
  });
  if (moved) document.getElementById("period")?.reset();
}

// Against the page's true address, which unlike `location` has any credentials that it came with.
const remember = (href) => history.replaceState(null, "", new URL(href, document.URL));

function amend(changes) {
  remember(here(view, changes));
  render();
}

async function openModel(id) {
  history.pushState(null, "", new URL(modelAddress(choices(view).get(id)), document.URL));
  await refresh();
  if (view.entry && segmentId(view.entry) === id) amend();
}

const ACTIONS = {
  // The address then names the incident, so that no graver one takes its place under the button.
  propose(id) {
    remember(here(view, { incident: id }));
    render({ accepting: { id, stage: "proposed" } }, "proposal");
    reveal(".confirm");
  },
  cancel: () => render({ accepting: null }, "propose"),
  async accept(id) {
    if (view.accepting.stage === "sent") return;
    render({ accepting: { id, stage: "sent" } });
    const error = await sendAcceptance(id).then(() => null, ({ message }) => message);
    await refresh();
    render({ accepting: error && { id, stage: "proposed", error } },
      error ? "accept" : `incident ${id}`);
  },
  async download(model) {
    const problem = await downloadQueue(model).then(() => null, ({ message }) => message);
    render({ download: { model, problem, saved: !problem } });
  },
};

function reveal(selector) {
  const part = document.querySelector(selector);
  part?.focus({ preventScroll: true });
  part?.scrollIntoView({ block: "nearest" });
}

function click(event) {
  const { target, detail: byPointer } = event;
  const button = target.closest("[data-set], [data-act]");
  const link = target.closest('a[href^="#"]');
  if (button) {
    event.preventDefault();
    const { set, to, act, id } = button.dataset;
    if (act) ACTIONS[act](id);
    else amend({ [set]: to });
  } else if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    // In a notebook's frame, the browser would take the link as one into the page around it.
    event.preventDefault();
    location.hash = link.getAttribute("href");
    // What these links change may be out of sight. The keyboard stays in its list of classes.
    if (link.closest("#log, .marked, .lesser")) reveal("#alerts");
    else if (link.closest("#models")) reveal("#tiles, #empty");
    else if (byPointer && link.closest(".charts, #classes, .falls")) {
      reveal("#history, .report #confusions");
    }
  }
}

addEventListener("click", click);
addEventListener("hashchange", refresh);
addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("beforeprint", () => render({ printing: true }));
addEventListener("afterprint", () => render({ printing: false }));
addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = here(view, submittedPeriod(event.target));
});
addEventListener("change", ({ target: { id, value, dataset } }) => {
  if (id === "model") openModel(value);
  else if (dataset.role) location.hash = here(view, { [dataset.role]: value || null });
});
addEventListener("input", ({ target: { id, value, dataset } }) => {
  if (id === "find") amend({ find: value || null });
  else if (id === "threshold") amend({ threshold: dataset.steps.split(" ")[value] });
});
addEventListener("keydown", ({ target, key: pressed, isComposing }) => {
  if (target.id !== "find" || pressed !== "Enter" || isComposing) return;
  document.querySelector("#scores tbody a")?.click();
});
if (view.live) watchPulse();
refresh();
