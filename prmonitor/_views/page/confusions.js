// The confusion matrix, or with many classes the part of it around the chosen one.

const MOST_CLASSES = 10;
const SHADES = [0.01, 0.03, 0.06, 0.12, 0.25, 0.5]; // the least share that gets each shade

// The chosen class and those that it is confused with, then likewise for the worst classes.
function neighbourhood({ classes, confusions }, name) {
  const ranked = classes.filter((each) => each.predicted + each.actual).map((each) => each.class);
  if (ranked.length <= MOST_CLASSES) return ranked;
  const cells = [...confusions].sort((one, other) => other.count - one.count);
  const names = new Set();
  for (const each of [name, ...ranked.slice(0, MOST_CLASSES)]) {
    const own = cells.filter((cell) => cell.actual === each || cell.predicted === each);
    names.add(each);
    for (const cell of own.slice(0, each === name ? 6 : 1)) {
      names.add(cell.actual).add(cell.predicted);
    }
  }
  return [...names].slice(0, MOST_CLASSES);
}

function heatMap(view) {
  const { classes, confusions } = view.entry;
  const names = neighbourhood(view.entry, view.name);
  const rows = names.map((name) => {
    const { actual, true_positives: hits } = classes.find((each) => each.class === name);
    const errors = confusions.filter((cell) => cell.actual === name);
    const cells = names.map((other) =>
      other === name ? hits : errors.find((cell) => cell.predicted === other)?.count ?? 0);
    return { name, actual, cells, rest: Math.max(0, cells.reduce((left, n) => left - n, actual)) };
  });
  const partial = rows.some((row) => row.rest);
  const cell = ({ name, actual }, events, guess) => {
    const share = events / actual;
    const shade = `shade-${SHADES.filter((least) => share >= least).length}`;
    const whole = Math.round(100 * share);
    const text = share < 0.01 ? "<1" : whole === 100 && share < 1 ? ">99" : `${whole}`;
    return html("td", {
      class: guess === name ? "hit" : events > 0 && shade,
      title: events > 0 && `${count(events)} of ${count(actual)} ${name} predicted as ${guess}`,
    }, events ? text : "");
  };
  const upended = names.some((name) => name.length * names.length > 45);
  const scope = names.length < classes.filter((each) => each.predicted + each.actual).length
    ? `${names.length} of ${count(classes.length)} classes. ` : "";
  return panel("confusions", "Confusions",
    `${scope}Percent of each true class (row) by what was predicted (column).`,
    table([
      html("td", { class: "class" }),
      names.map((name) => heading(named(name))),
      partial &&
        heading(html("i", { class: "name", title: "Errors not in another column" }, "other")),
    ], rows.map((row) => classRow(view, row.name, isFiring(view, row.name), "confusions",
      row.cells.map((events, at) => cell(row, events, names[at])),
      partial && cell(row, row.rest, "another class, or one too rare to list"),
    )), { class: upended ? "heat upended" : "heat" }));
}
