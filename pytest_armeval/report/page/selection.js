// Which tasks stand behind a finding, most telling first, and which two trials show it best.

const priced = trials.every((trial) => !ran(trial) || trial.agent_cost_usd || !trial.tokens);
const costField = priced ? "agent_cost_usd" : "tokens";

// How bad a trial is in each respect, or null where it says nothing.
const BADNESS = {
  score: (trial) => (trial.score === null ? null : 1 - trial.score),
  rule: (trial, rule) => ({ kept: 0, broken: 1 })[ruleOutcome(trial, rule)] ?? null,
  cost: (trial) => (ran(trial) ? trial[costField] : null),
  errors: (trial) => (trial.status === "error" ? 1 : 0),
  failures: (trial) => (trial.status === "failed" ? 1 : 0),
};

function ruleOutcome(trial, rule) {
  return Object.entries(trial.rules).find(([id]) => isNamed(id, rule))?.[1];
}

// Each {before, after} of one repeat. With one arm, there is no `before`.
function pairs(row, view) {
  if (view.versus) {
    const under = (each) => each?.trials.filter((trial) => trial.arm === arms[0]) ?? [];
    const theirs = under(rowOf(named(cells, view.versus), row.task));
    return under(row).map((after) => ({ before: theirs.find((t) => t.repeat === after.repeat), after }));
  }
  return [...Map.groupBy(row.trials, (trial) => trial.repeat).values()].flatMap((block) => {
    const isBefore = view.part ? (t) => !t.parts.includes(Number(view.part)) : (t) => t.arm === arms[0];
    const before = block.length > 1 ? block.find(isBefore) : undefined;
    return block.filter((after) => after !== before).map((after) => ({ before, after }));
  });
}

// What got worse comes first, then what got better, each by size; `gains` turns that round.
// The rest go by how bad they are.
function mostTelling(a, b) {
  const group = ({ change }) => (change > 0 ? 0 : change < 0 ? 1 : 2);
  const larger = Math.abs(b.change) - Math.abs(a.change);
  return group(a) - group(b) || larger || b.level - a.level || b.trouble - a.trouble;
}

function weigh(pair, view) {
  const badness = BADNESS[Object.hasOwn(BADNESS, view.about) ? view.about : "score"];
  const [before, after] = [pair.before, pair.after].map((t) => (t ? badness(t, view.rule) : null));
  // An ablation's halves differ by chance, so they compare only on one part.
  const paired = before !== null && after !== null && (!report.ablated || view.part);
  const troubles = (trial) => (trial ? brokenRules(trial).length + BADNESS.errors(trial) : 0);
  return {
    ...pair,
    paired,
    change: paired ? (view.gains ? before - after : after - before) : 0,
    level: Math.max(before ?? -1, after ?? -1),
    trouble: 2 * troubles(pair.after) + troubles(pair.before),
  };
}

// A task's weight under one arm, and the repeat that moved furthest the way that the task did.
function weighArm(weighed) {
  const changes = weighed.filter((each) => each.paired).map((each) => each.change);
  const sum = changes.reduce((a, b) => a + b, 0);
  const change = Number((sum / (changes.length || 1)).toFixed(9));
  const sorted = weighed.toSorted(mostTelling);
  const best = sorted.find((each) => each.change * change > 0) ?? sorted[0];
  const level = Math.max(...weighed.map((each) => each.level));
  const trouble = weighed.reduce((total, each) => total + each.trouble + Math.max(each.level, 0), 0);
  return { change, level, trouble, best };
}

// The rows that the view lists, each with its `best` pair.
function select(view) {
  const words = (view.search ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const found = (row) => !words.length || words.every((word) => searchText(row).includes(word));
  const least = { errors: 1, failures: 1, rule: 0 }[view.about] ?? -1;
  const weighed = (row) => {
    const chosen = pairs(row, view).filter(({ after }) => isNamed(after.arm, view.only_arm));
    const side = ({ after }) => (report.ablated ? "" : after.arm);
    const byArm = Map.groupBy(chosen, side);
    const [first] = [...byArm.values()]
      .map((ofArm) => weighArm(ofArm.map((pair) => weigh(pair, view))))
      .filter((each) => each.level >= least)
      .sort(mostTelling);
    return first ? [{ row, ...first }] : [];
  };
  return rows
    .filter((row) => isNamed(row.cell, view.only) && found(row))
    .flatMap(weighed)
    .sort(mostTelling);
}

function searchText(row) {
  const { id, category, difficulty, reference } = tasks.get(row.task);
  return (row.words ??= [id, category, difficulty, promptOf(row), reference].join(" ").toLowerCase());
}

function opening(view, { row, best }) {
  const { repeat, arm } = best.after;
  return { ...listPart(view), task: row.task, cell: row.cell, repeat, arm };
}

// A link that opens the first of the trials behind a finding.
function trialsLink(selector, view, children) {
  const first = () => {
    const chosen = select(view).find(({ row }) => !view.task || row.task === view.task);
    return chosen ? opening(view, chosen) : view;
  };
  return link(selector, view, children, first);
}

function describe(view) {
  const { about, rule, part, gains, only, only_arm: arm, versus } = view;
  const order = {
    errors: "with an error",
    failures: "with a failed trial",
    rule: `where ${rule} applied`,
    cost: gains ? "largest saving first" : "by cost",
  }[about];
  const parts = [
    order ?? ((isComparing || part || versus) && `largest ${gains ? "gain" : "drop"} first`),
    arms.length > 2 && arm && `under ${labels.get(named(arms, arm)) ?? arm}`,
    cells.length > 1 && only && `in ${only}`,
    versus && `against ${versus}`,
    part && `with and without “${report.parts[part]?.title}”`,
  ];
  return parts.filter(Boolean).join(", ");
}
