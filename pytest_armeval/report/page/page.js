function masthead() {
  const root = document.documentElement;
  const dark = () => root.dataset.theme === "dark" || (!root.dataset.theme && prefersDark.matches);
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const onclick = () => (root.dataset.theme = dark() ? "light" : "dark");
  const format = { dateStyle: "medium", timeStyle: "short" };
  const started = new Date(report.started * 1000).toLocaleString(undefined, format);
  return h(
    "header.masthead",
    h("h1", "armeval"),
    h("span.muted", `run ${report.run} · ${started}`),
    h("button", { onclick }, "Light / dark"),
  );
}

function gate() {
  const judges = report.judges.length > 0 && ` Judged by ${report.judges.join(", ")}.`;
  const remarks = [
    errors.map(([count, message]) => h("li", h("span.badge.warn", `error × ${count}`), " ", message)),
    report.notes.map((note) => h("li", note)),
  ].flat();
  // With one comparison, its conclusion is the news. Green is for a gain that was shown.
  const [only] = report.comparisons.length === 1 ? report.comparisons : [];
  const tones = new Set(report.comparisons.map((each) => tone(each.verdict)));
  const clear = tones.size === 1 && tones.has("good");
  const message = report.gate.message.replace(/^gate /, "Gate ");
  const lead = only && report.exit_code === 0;
  return h(
    `section.card.gate.${[clear ? "good" : "neutral", "bad", "warn"][report.exit_code]}`,
    h("h2", lead ? only.conclusion : message),
    lead && h("p", message),
    h("p.muted", `Trials: ${trials.length.toLocaleString("en")}. ${spending}`, judges),
    remarks.length > 0 && h("ul", remarks),
  );
}

function cellCard({ cell, about, arms: [heading, ...rows], breakdown, measures }) {
  const summaries = report.summaries.filter((each) => each.cell === cell);
  const labelled = rows.map(([name, ...rest], at) => [armLabel(summaries[at].arm, name), ...rest]);
  const fold = (title, rows) => rows.length > 1 && h("details", h("summary", title), table(title, rows));
  const comparison = (each) =>
    h(
      "div.conclusion",
      badge(each),
      h(
        "div",
        h("p", each.conclusion),
        each.left_out.length > 0 && h("p.muted", `Left out: ${each.left_out.join(", ")}`),
        fold("Cost, tokens and other measures", measures[each.arm]),
      ),
    );
  return h(
    "section.card.cell",
    h("h2", cell),
    h("p.muted", about),
    table(`Arms in ${cell}`, [heading, ...labelled]),
    report.comparisons.filter((each) => each.cell === cell).map(comparison),
    fold("Counts, metrics and groups", breakdown),
  );
}

function setup() {
  const pinned = ({ name, given, rev, patch }) => [
    name === baseline ? "baseline" : "arm",
    [name, given !== name && `, given as ${given}`, patch && `, sha256 ${patch.sha256}`, rev?.removed.length > 0 && `, without ${rev.removed.join(", ")}`],
  ];
  const settings = Object.entries(report.config)
    .map(([key, value]) => [key, JSON.stringify(value)])
    .filter(([, value]) => !["null", "false", "[]", "{}"].includes(value));
  return h(
    "section.card",
    h("h2", "What ran"),
    facts([...scorecard, ...report.arms.map(pinned)]),
    h("details", h("summary", "Settings"), facts(settings)),
  );
}

document.title = `armeval ${report.run}`;
document.body.append(
  h(
    "main",
    masthead(),
    gate(),
    h("div.plots", report.comparisons.length > 0 && effects(), costs()),
    sections.map(cellCard),
    taskGrid(),
    setup(),
  ),
  dialog,
);
