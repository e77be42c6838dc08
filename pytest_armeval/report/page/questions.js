// The three questions. Each finding is a link to the trials behind it.
const COSTS_SHOWN = 8;

// With no `view`, there are no trials to lead to.
function finding(view, { name, before, after, label, plot, verdict, detail, tone = "neutral" }) {
  const columns = [
    h("div", name),
    after && h("div.figure", h("span", before && `${before} → `, h("b", after)), h("small", label)),
    plot ?? h("div"),
    h(`div.verdict.${tone}`, h("b", verdict), h("small", detail)),
  ];
  return view ? trialsLink("a.finding", view, columns) : h("div.finding", columns);
}

function viewOf({ cell, arm, baseline_cell: versus }, { about, rule, tone }) {
  return { about, rule, gains: tone === "good" && 1, only: cell, only_arm: arm, versus };
}

function findingOf(comparison, about, rule) {
  return comparison.findings.find((each) => each.about === about && (!rule || each.rule === rule));
}

function sideName({ arm, cell, baseline_cell }) {
  return baseline_cell ? h("span.arm", cell) : armLabel(arm);
}

function question(name, title, hint, content) {
  return content.flat(Infinity).some(Boolean) && card(name, title, hint, content);
}

// The leading comparisons, then each other group in a fold, which is open if it has bad news.
function inGroups(about, draw) {
  const has = (each) => findingOf(each, about);
  const isBad = (each) => each.findings.some((said) => said.about === about && said.tone === "bad");
  const [lead, ...others] = [
    ["Over all cells", report.overall.filter(has)],
    ...Map.groupBy(report.comparisons.filter(has), (each) => `In ${each.cell}`),
  ].filter(([, group]) => group.length);
  const settling = (each) =>
    each.settling[about] && h("p.muted", lead[1].length > 1 && [sideName(each), ": "], each.settling[about]);
  const across = report.cell_comparisons.filter(has);
  return [
    lead && [cells.length > 1 && h("h3", lead[0]), draw(lead[1], true), lead[1].map(settling)],
    others.map(([title, group]) => fold(title, draw(group), group.some(isBad))),
    across.length > 0 && fold(`Each cell against ${across[0].baseline_cell}`, draw(across), !lead),
  ];
}

// With no arms to compare, each one's own figures.
function alone(draw) {
  const row = (summary) => {
    const name = [armLabel(summary.arm), cells.length > 1 && h("small", summary.cell)];
    return draw(summary, { only: summary.cell, only_arm: summary.arm }, name);
  };
  return isComparing ? [] : report.summaries.map(row);
}

// A row for each comparison, with its change drawn on their common scale.
function intervals(group, about, change, unit) {
  const plot = changePlot(group.map(change), unit);
  const row = (each) => {
    const said = findingOf(each, about);
    return finding(viewOf(each, said), { ...said, name: sideName(each), plot: plot.track(change(each), said.tone) });
  };
  return [group.map(row), plot.axis()];
}

function solved() {
  const own = ({ arm, passed, scored, score }, view, name) => {
    const figures = { name, after: `${passed}/${scored}`, label: "passed", plot: bars([arm, score]) };
    return scored > 0 && finding(view, { ...figures, verdict: `mean score ${percent(score)}` });
  };
  const content = [alone(own), inGroups("score", (group) => intervals(group, "score", (each) => each))];
  if (!isComparing) return question("solved", "How much did the agent solve?", null, content);
  const hint = [
    "The dot is the change from the baseline, in points out of 100. The line is the range that the true change is likely in (95% sure).",
    report.comparisons.some(({ verdict }) => verdict?.endsWith("-here")) &&
      " “On these tasks” means that the change is real here, but may not hold for other tasks.",
  ];
  return question("solved", "Did the agent solve more?", hint, content);
}

function obeyed() {
  const nameOf = (id) => [h("code", id), h("small", says.get(id))];
  const applied = ({ kept, broken }) => kept + broken;
  const bar = (arm, counts) => [arm, counts.kept / (applied(counts) || 1)];

  function row(id, comparison, name) {
    const said = findingOf(comparison, "rule", id);
    if (!said) return null;
    const { counts_before: before, counts_after: after } = comparison.rules.find((rule) => rule.id === id);
    if (!applied(before) && !applied(after)) return finding(null, { name, after: "n/a", verdict: said.verdict });
    const plot = bars(bar(null, before), bar(comparison.arm, after));
    return finding(viewOf(comparison, said), { ...said, name, label: "kept", plot });
  }

  function draw(group) {
    const all = group.flatMap((each) => each.findings).filter(({ about }) => about === "rule");
    const ids = [...new Set([...all.filter(({ tone }) => tone === "bad"), ...all].map(({ rule }) => rule))];
    if (group.length === 1 && !group[0].baseline_cell) return ids.map((id) => row(id, group[0], nameOf(id)));
    const rows = (id) => group.map((each) => row(id, each, sideName(each)));
    return ids.map((id) => h("div.rule", nameOf(id), rows(id)));
  }

  const own = (id) => (summary, view, arm) => {
    if (!Object.hasOwn(summary.rules, id)) return null;
    const [counts, name] = [summary.rules[id], [nameOf(id), report.summaries.length > 1 && arm]];
    if (!applied(counts)) return finding(null, { name, after: "n/a", verdict: "not exercised" });
    const said = counts.broken
      ? { verdict: `broken in ${count(counts.broken, "trial")}`, tone: "bad" }
      : { verdict: "never broken" };
    const [after, plot] = [`${counts.kept}/${applied(counts)}`, bars(bar(summary.arm, counts))];
    return finding({ ...view, about: "rule", rule: id }, { name, after, label: "kept", plot, ...said });
  };
  const hint = [
    "A rule is one thing that the guidance asks for. A bar is the trials that kept it, of those where it applied",
    isComparing ? "; grey is the baseline." : ".",
  ];
  return question("obeyed", "Did it do as it was told?", hint, [
    [...says.keys()].map((id) => alone(own(id))),
    inGroups("rule", draw),
  ]);
}

function costs() {
  // With very few tasks an interval can reach a thousand times the cost, and would squash the plot.
  const capped = (ratio) => (end) => Math.min(end, 10 * ratio) - 1;
  const change = ({ cost: { ratio, ci } }) => ({ delta: ratio - 1, ci: ci?.map(capped(ratio)) });
  const draw = (group, leads) => [
    intervals(group, "cost", change, "%"),
    group.map((each) => costByTask(each, group.length > 1, leads)),
  ];
  const own = ({ cost_per_trial: cost }, view, name) =>
    cost > 0 && finding({ ...view, about: "cost" }, { name, after: amount(cost, "usd"), label: "per trial" });
  const hint =
    isComparing &&
    "The agent's cost, without the judge's. The dot is the change on a typical task, and left is cheaper.";
  return question("costs", "What did it cost?", hint, [alone(own), inGroups("cost", draw)]);
}

function costByTask(comparison, isOneOfSeveral, leads) {
  const { unit, tasks: all } = comparison.cost;
  const moved = ({ before, after }) => Math.abs(after - before);
  const shown = all.toSorted((a, b) => moved(b) - moved(a)).slice(0, COSTS_SHOWN);
  const most = Math.max(...shown.flatMap(({ before, after }) => [before, after]));
  const row = ({ task, before, after }) => {
    const plot = bars([null, before / most], [comparison.arm, after / most]);
    const view = { ...viewOf(comparison, { about: "cost" }), task };
    return finding(view, { name: task, before: amount(before, unit), after: amount(after, unit), plot });
  };
  const title = [
    "By task",
    all.length > shown.length && ` (the ${shown.length} that changed most)`,
    isOneOfSeveral && [": ", sideName(comparison)],
  ];
  const content = [h("p.muted", comparison.remarks.join(" ")), shown.map(row)];
  return h("div.by-task", fold(title, content, Boolean(leads) && !isOneOfSeveral));
}
