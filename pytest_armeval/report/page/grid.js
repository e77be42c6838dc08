// The list of tasks, with a mark for each trial.
const PAGE = 100;

function taskGrid() {
  let [view, listed] = [null, []];
  const body = h("tbody", { onkeydown: moveFocus });
  const status = h("span.muted", { role: "status" });
  const more = h("button", { onclick: () => extend().querySelector("a").focus() }, "Show more");
  const orders = listOrders();
  const label = "Search tasks, prompts and references";
  const search = h("input", { type: "search", placeholder: label, "aria-label": label, oninput: chosen });
  const titles = orders.map(([text]) => text);
  const order = menu("Show", titles, chosen);
  const cell = menu("Cell", ["All cells", ...cells], chosen);

  function chosen() {
    go({ ...orders[order.selectedIndex][1], only: cells[cell.selectedIndex - 1], search: search.value });
  }

  function extend() {
    const from = body.rows.length;
    body.append(...listed.slice(from, from + PAGE).map((each) => gridRow(view, each)));
    const shown = `${body.rows.length} of ${listed.length} shown`;
    fill(status, [shown, describe(view)].filter(Boolean).join(", "));
    more.hidden = body.rows.length === listed.length;
    return body.rows[from];
  }

  function list(wanted) {
    if (view && href(view) === href(wanted)) return;
    [view, listed] = [wanted, select(wanted)];
    const isChosen = ([, { about, rule }]) => about === view.about && isNamed(rule ?? "", view.rule);
    order.selectedIndex = Math.max(orders.findIndex(isChosen), 0);
    cell.selectedIndex = view.only ? cells.indexOf(named(cells, view.only)) + 1 : 0;
    if (document.activeElement !== search) search.value = view.search ?? "";
    fill(body);
    extend();
  }

  function focus(row) {
    const at = listed.findIndex((each) => each.row === row);
    while (body.rows.length <= at) extend();
    body.rows[at]?.querySelector("a").focus();
  }

  const heading = ["task", ...arms.map((arm) => armLabel(arm))];
  const node = card(
    "tasks",
    "Tasks",
    "Each mark is a trial: one attempt at one task. Open a task to see what the agent did.",
    h("div.toolbar", search, order, cells.length > 1 && cell),
    legend(),
    h("table.grid", tableHead(heading), body),
    h("div.toolbar", status, more),
  );
  return { node, list, focus };
}

function listOrders() {
  const occurs = (status) => trials.some((trial) => trial.status === status);
  return [
    ["All tasks", {}],
    occurs("failed") && ["With a failed trial", { about: "failures" }],
    occurs("error") && ["With an error", { about: "errors" }],
    ["By cost", { about: "cost" }],
    ...[...says.keys()].map((rule) => [`Rule: ${rule}`, { about: "rule", rule }]),
  ].filter(Boolean);
}

function menu(label, options, onchange) {
  const choices = options.map((text) => h("option", text));
  return h("select", { "aria-label": label, onchange }, choices);
}

function gridRow(view, chosen) {
  const { row } = chosen;
  const opened = opening(view, chosen);
  const name = link("a.task", opened, row.task);
  const column = (arm) => {
    const marks = row.trials.filter((trial) => trial.arm === arm).map((trial) => trialMark(opened, trial));
    const change = row.changes.has(arm) && scoreChange(row.changes.get(arm));
    return h("td", arms.length > 1 && armLabel(arm), h("div.marks", marks, change));
  };
  const onclick = ({ target }) => target.closest("a") || getSelection().toString() || go(opened);
  const about = [
    cells.length > 1 && h("small.tag", row.cell),
    h("p.muted", promptOf(row).replace(/^(.{160}).+/su, "$1…")),
  ];
  return h("tr", { onclick }, h("th", { scope: "row" }, name, " ", about), arms.map(column));
}

// The keyboard reaches a trial through its task, so a mark is no stop for Tab.
function trialMark(view, trial) {
  const arm = trial.arm === arms[0] ? view.arm : trial.arm;
  const node = link("a", { ...view, repeat: trial.repeat, arm }, mark(trial));
  node.tabIndex = -1;
  return node;
}

function moveFocus(event) {
  const row = event.target.closest("tr");
  const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  next.querySelector("a").focus();
}
