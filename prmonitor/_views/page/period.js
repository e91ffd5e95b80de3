// The choice of a window, or of a past period.

import { chosen, here, PRESENT, WHOLE } from "./address.js";
import { html } from "./dom.js";
import { DAY, iso } from "./words.js";

const lastDays = (view, days) =>
  ({ ...PRESENT, from: iso(view.now - days * DAY).slice(0, 10) });

export function windowLinks(view) {
  const link = (text, current, changes) => html("a",
    { href: here(view, changes), "aria-current": current && "true", "data-focus": `window${text}` },
    text);
  // An open incident stays in the address. One that has ended would bring its period back.
  const incident = view.period ? null : chosen().incident;
  return html("nav", { "aria-label": "Window" }, "Window", html("div", {},
    view.windows.map((window) =>
      link(window, window === view.window && !view.period, { ...PRESENT, window, incident })),
    view.keeps_history && link("History", Boolean(view.period),
      { ...lastDays(view, 30), of: chosen().name == null ? WHOLE : view.of && WHOLE })));
}

export function periodForm(view) {
  const field = (name, title) => html("label", {}, title, html("input", {
    name, type: "datetime-local", value: view.period[name]?.slice(0, 16) ?? "",
    required: name === "from", min: "1970-01-01T00:00", max: "9998-12-31T00:00",
  }));
  const link = (text, changes) =>
    html("a", { href: here(view, changes), "data-focus": text }, text);
  return html("form", { id: "period", class: "panel choices", "aria-label": "Period" },
    field("from", "From"), field("to", "To"),
    html("button", {}, "Show, in UTC"),
    [7, 30, 365].map((days) => link(`Last ${days} days`, lastDays(view, days))),
    link("Back to the present", PRESENT));
}

// What the form asks for, whichever way round. With no end, it runs to the present.
export function submittedPeriod({ elements }) {
  const [from, to] = [elements.from.value, elements.to.value].filter(Boolean).sort();
  return { ...PRESENT, from: `${from}Z`, to: to && to !== from ? `${to}Z` : null };
}
