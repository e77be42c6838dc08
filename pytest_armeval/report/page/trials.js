const PAGE = 100;
const SIGNS = { passed: "✓", failed: "✕", error: "!", skipped: "–" };
const PARTS = {
  prompt: "Prompt",
  answer: "Answer",
  judge: "Judge",
  diff: "Diff",
  output: "Output",
  message: "Transcript",
};
const arms = report.arms.map((arm) => arm.name);
const tasks = new Map(report.tasks.map((task) => [task.id, task]));
const dialog = h("dialog", { "aria-labelledby": "shown-task" });
const loaded = new Promise((done) => document.addEventListener("DOMContentLoaded", done));
const folded = new Set(["message"]);

// A cell's tasks, each with its trials and its change under every arm. Changed tasks come first,
// and among those the largest drops: they are what a reviewer must look at.
function taskRows(cell) {
  const rows = new Map();
  trials.forEach((values, index) => {
    const trial = { index };
    fields.forEach((field, at) => (trial[field] = values[at]));
    if (trial.cell !== cell) return;
    if (!rows.has(trial.task)) rows.set(trial.task, { id: trial.task, trials: [], deltas: new Map() });
    rows.get(trial.task).trials.push(trial);
  });
  for (const each of report.comparisons.filter((comparison) => comparison.cell === cell)) {
    for (const { task, delta } of each.changes) rows.get(task)?.deltas.set(each.arm, delta);
  }
  for (const row of rows.values()) {
    const [low, high] = [Math.min, Math.max].map((end) => end(0, ...row.deltas.values()));
    const troubled = row.trials.some((trial) => ["failed", "error"].includes(trial.status));
    row.rank = low < 0 ? low - 4 : high > 0 ? -high - 2 : -Number(troubled);
  }
  return [...rows.values()].sort((a, b) => a.rank - b.rank);
}

function mark(trial) {
  const graded = trial.status === "passed" && trial.score !== 1;
  const level = !graded ? "" : trial.score < 0.5 ? ".low" : trial.score < 0.75 ? ".middling" : "";
  const text = graded ? trial.score.toFixed(2).replace(/^0/, "") : SIGNS[trial.status];
  const title = `repeat ${trial.repeat}: ${trial.status}${graded ? `, ${text}` : ""}`;
  const attributes = { title, role: "img", "aria-label": title, "data-repeat": trial.repeat };
  return h(`span.mark.${trial.status}${level}`, attributes, text);
}

function taskGrid() {
  let [rows, matching, query] = [[], [], ""];
  const body = h("tbody", { onkeydown: moveFocus });
  const status = h("span.muted", { role: "status" });
  const more = h("button", { onclick: () => extend().querySelector("button").focus() }, "Show more");

  function row(each, position) {
    const cell = (arm) => {
      const delta = each.deltas.get(arm);
      const size = delta && Math.abs(delta).toFixed(Math.abs(delta) < 0.005 ? 3 : 2);
      const change = delta && h(`b.delta.${delta < 0 ? "bad" : "good"}`, `${delta < 0 ? "▼" : "▲"} ${size}`);
      return h("td", h("div.marks", each.trials.filter((t) => t.arm === arm).map(mark), change));
    };
    const onclick = ({ target }) => showTask(matching, position, Number(target.dataset.repeat));
    const name = h("th", { scope: "row" }, h("button.task", each.id));
    return h("tr", { onclick }, name, arms.map(cell));
  }

  function extend() {
    const from = body.rows.length;
    body.append(...matching.slice(from, from + PAGE).map((each, n) => row(each, from + n)));
    status.textContent = `${body.rows.length} of ${matching.length} shown`;
    more.hidden = body.rows.length === matching.length;
    return body.rows[from];
  }

  function search(text) {
    query = text.toLowerCase();
    const words = ({ id, category, difficulty }) => [id, category, difficulty].join(" ");
    matching = rows.filter((each) => words(tasks.get(each.id)).toLowerCase().includes(query));
    body.replaceChildren();
    extend();
  }

  function choose(cell) {
    rows = taskRows(cell);
    search(query);
  }

  const cells = sections.map((section) => section.cell);
  const label = "Filter by task or category";
  const filter = { type: "search", placeholder: label, "aria-label": label };
  const heading = ["task", ...arms.map((arm) => armLabel(arm))];
  const head = h("thead", h("tr", heading.map((text) => h("th", { scope: "col" }, text))));
  const key = Object.entries(SIGNS).map(([kind, sign]) => h("span", h(`span.mark.${kind}`, sign), kind));
  choose(cells[0]);
  return h(
    "section.card.tasks",
    h("h2", "Tasks"),
    h("p.muted", "One mark a repeat, changed tasks first. Open a task to see the arms side by side."),
    h(
      "div.toolbar",
      h("input", { ...filter, oninput: ({ target }) => search(target.value) }),
      choice("cell", cells, cells[0], choose),
    ),
    h("div.scroll", h("table.grid", head, body)),
    h("div.toolbar", h("span.legend", key), h("span", status, " ", more)),
  );
}

function moveFocus(event) {
  const row = event.target.closest("tr");
  const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  next.querySelector("button").focus();
}

async function showTask(rows, position, repeat) {
  await loaded;
  const row = rows[position];
  const repeats = [...new Set(row.trials.map((trial) => trial.repeat))].sort((a, b) => a - b);
  const of = (n) => arms.map((arm) => row.trials.find((t) => t.arm === arm && t.repeat === n));
  const differs = (n) => new Set(of(n).map((trial) => trial?.score)).size > 1;
  const first = repeat || (repeats.find(differs) ?? repeats[0]);
  const content = h("div.sides", { tabindex: 0, role: "group", "aria-label": "The arms' trials" });
  const show = (n) => content.replaceChildren(sideBySide(of(n)));
  const go = (step) => rows[position + step] && showTask(rows, position + step);
  const mover = (text, step) => h("button", { disabled: !rows[position + step], onclick: () => go(step) }, text);
  const { category, difficulty } = tasks.get(row.id);
  const about = [`${position + 1} of ${rows.length}`, row.trials[0].cell, category, difficulty];
  dialog.replaceChildren(
    h(
      "header",
      h("div", h("h2", { id: "shown-task" }, row.id), h("p.muted", about.filter(Boolean).join(" · "))),
      choice("repeat", repeats, first, show),
      h(
        "div.buttons",
        mover(["Previous ", h("kbd", "k")], -1),
        mover(["Next ", h("kbd", "j")], 1),
        h("button", { onclick: () => dialog.close() }, "Close ", h("kbd", "Esc")),
      ),
    ),
    content,
  );
  dialog.onkeydown = ({ key, ctrlKey, metaKey }) => {
    if (!ctrlKey && !metaKey && (key === "j" || key === "k")) go(key === "j" ? 1 : -1);
  };
  show(first);
  if (!dialog.open) dialog.showModal();
  content.focus();
}

function sideBySide(shown) {
  const texts = shown.map((trial) => (trial ? embedded(`trial-${trial.index}`) : []));
  const columns = (contents) =>
    contents.map((content, at) => h("div", { role: "group", "aria-label": names[arms[at]] }, content));

  function part([kind, title]) {
    const pieces = texts.map((all) => all.filter((piece) => piece[0] === kind));
    const present = pieces.filter((each) => each.length);
    if (!present.length) return null;
    const shared = kind === "prompt" && new Set(present.map(String)).size === 1;
    const blocks = (each) => (each.length ? each.map(block) : h("p.muted", "none"));
    const body = shared ? h("div", blocks(present[0])) : h("div.columns", columns(pieces.map(blocks)));
    const ontoggle = ({ target }) => (target.open ? folded.delete(kind) : folded.add(kind));
    return h(`details.${kind}`, { open: !folded.has(kind), ontoggle }, h("summary", title), body);
  }

  const title = (arm, at) => h("h3", armLabel(arm), shown[at] && mark(shown[at]));
  return h(
    "div",
    { style: { minWidth: `${arms.length * 19}rem` } },
    h("div.columns.titles", arms.map(title)),
    h("div.columns", columns(shown.map(outcome))),
    Object.entries(PARTS).map(part),
  );
}

function outcome(trial) {
  if (!trial) return h("p.muted", "not selected");
  const ran = trial.status !== "skipped";
  const cost = trial.cost_usd === null ? "cost unknown" : `$${Number(trial.cost_usd.toPrecision(3))}`;
  const figures = [
    trial.status,
    ran && [cost, `${trial.tokens.toLocaleString("en")} tokens`, `${trial.seconds.toFixed(1)} s`],
    trial.turns > 1 && `${trial.turns} turns`,
    Object.entries(trial.metrics).map(([name, value]) => `${name} ${Number(value.toPrecision(4))}`),
    trial.reused && "reused",
    trial.delivered === false && "the arm's text did not reach the model",
    trial.workspace && `kept at ${trial.workspace}`,
  ];
  return [
    h("p.muted", figures.flat().filter(Boolean).join(" · ")),
    trial.error && h(`pre.reason.${trial.status}`, trial.error),
  ];
}

function block([kind, title, text], at, all) {
  const heading = title || (all.length > 1 && `turn ${at + 1}`);
  const content = kind === "diff" ? text.split(/(?<=\n)/).map(diffLine) : text || h("i.muted", "empty");
  return h("div.block", heading && h("h4", heading), h("pre", content));
}

function diffLine(line) {
  if (/^(diff |--- (a\/|\/dev)|\+\+\+ (b\/|\/dev))/.test(line)) return h("span.file", line);
  const kind = { "+": "added", "-": "removed", "@": "hunk" }[line[0]];
  return kind ? h(`span.${kind}`, line) : line;
}

