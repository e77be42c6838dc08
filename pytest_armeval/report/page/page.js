// The page from top to bottom, and what a change of address does to it.

function masthead() {
  const root = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const dark = () => root.dataset.theme === "dark" || (!root.dataset.theme && prefersDark.matches);
  const onclick = () => (root.dataset.theme = dark() ? "light" : "dark");
  const format = { dateStyle: "medium", timeStyle: "short" };
  const started = new Date(report.started * 1000).toLocaleString(undefined, format);
  return h("header.masthead", h("h1", "armeval"), h("span.muted", started), h("button", { onclick }, "Light / dark"));
}

function decision() {
  const { tone, headline, reasons } = report.decision;
  const reason = (each) => {
    const isIt = ({ cell, arm }) => arm === each.arm && (!each.cell || cell === each.cell);
    const comparison = [...report.overall, ...report.comparisons].find(isIt);
    const found = comparison && findingOf(comparison, each.about, each.rule);
    const trials = each.about && trialsLink("a", viewOf(each, found ?? each), "See the trials");
    return h(`li.${found?.tone ?? (tone === "bad" ? tone : "neutral")}`, each.text, " ", trials);
  };
  const error = ([times, message]) =>
    h("li", `Error in ${count(times, "trial")}: ${message} `, trialsLink("a", { about: "errors" }, "See the trials"));
  const remarks = [...report.errors.map(error), ...report.notes.map((note) => h("li", note))];
  return h(
    `section.card.decision.${tone}`,
    h("h2", headline),
    h("ul.reasons", reasons.map(reason)),
    h("p.compared.muted", whatRan()),
    remarks.length > 0 && h("ul.remarks.muted", remarks),
  );
}

function whatRan() {
  const others = arms.filter((arm) => arm !== baseline).map((arm, at) => [at > 0 && ", ", armLabel(arm)]);
  const size = `${count(tasks.size, "task")}, ${count(trials.filter((trial) => trial.status !== "skipped").length, "trial")}`;
  return [
    !report.ablated && [others, baseline && [" against ", armLabel(baseline)], " · "],
    `${size} on ${cells.length > 1 ? `${cells.length} cells (a cell is a model and what runs it)` : cells[0]} · ${report.spending}`,
  ];
}

function armChanges() {
  const change = ({ name, changes, text }) => {
    const [first, ...others] = changes.map((diff) => block({ kind: "diff", text: diff }));
    const rest = others.length > 0 && fold(`On other tasks: ${count(others.length, "diff")}`, others);
    const content = [first, rest, text && block({ kind: "text", text })].filter(Boolean);
    return content.length > 0 && [h("h3", armLabel(name)), content];
  };
  const changes = report.arms.map(change).filter(Boolean);
  const hint = [
    "An arm is one version of what the agent is given.",
    baseline && " The others are measured against the baseline.",
  ];
  return changes.length > 0 && card("changes", "What changed", hint, changes);
}

function figures() {
  const folded = (title, rows) => rows.length > 1 && fold(title, table(rows));
  const comparison = (each) => [
    h("p.conclusion", each.conclusion),
    each.left_out.length > 0 && h("p.muted", `Left out: ${each.left_out.join(", ")}`),
    folded("Tokens, time and other measures", each.measures),
  ];
  const section = ({ cell, about, arms: rows, breakdown }) => [
    h("h3", cell, " ", h("span.muted", about)),
    table(rows),
    report.comparisons.filter((each) => each.cell === cell).map(comparison),
    folded("Counts, metrics and groups", breakdown),
  ];
  const hint =
    isComparing &&
    "Scores go from 0 to 1. p is how often equal arms would differ this much across tasks, and p_here on these tasks alone.";
  const gate = h("p.conclusion", report.gate.message.replace(/^gate /, "The gate "));
  return card("numbers", "The figures", hint, report.sections.map(section), gate);
}

function setup() {
  const pinned = ({ name, given, rev, patch }) => {
    const removed = rev?.removed.length > 0 && `, without ${rev.removed.join(", ")}`;
    const text = [name, given !== name && `, given as ${given}`, patch && `, sha256 ${patch.sha256}`, removed];
    return [name === baseline ? "baseline" : "arm", text];
  };
  const settings = Object.entries(report.config)
    .map(([key, value]) => [key, JSON.stringify(value)])
    .filter(([, value]) => !["null", "false", "[]", "{}"].includes(value));
  const judges = report.judges.map((judge) => ["judge", judge]);
  const all = [["run", report.run], ...report.scorecard, ...report.arms.map(pinned), ...judges];
  return card("setup", "What ran", null, facts(all), fold("Settings", facts(settings)));
}

const [grid, dialog] = [taskGrid(), taskDialog()];
let openRow = null;

function show(view) {
  const closed = openRow;
  openRow = view.task ? dialog.open(view) : null;
  if (openRow) return;
  dialog.node.close();
  grid.list(listPart(view));
  // Closing gives the focus back to the link that opened it. In the list, it follows the task.
  if (closed && !document.activeElement.closest(".card:not(.tasks)")) grid.focus(closed);
}

document.title = `${report.decision.headline} · armeval ${report.run}`;
const findings = report.ablated ? ablatedFile() : [solved(), obeyed(), costs(), armChanges()];
document.body.append(
  h("main", masthead(), decision(), findings, grid.node, !report.ablated && figures(), setup()),
  dialog.node,
);
loaded.then(() => {
  grid.list(listPart(address()));
  arrive();
  addEventListener("popstate", arrive);
});
