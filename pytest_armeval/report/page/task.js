// The open task: every trial's mark, the way to the next task, and two trials side by side.

function taskDialog() {
  let [view, listed, position] = [null, [], 0];
  const title = h("div");
  const content = h("div.content", { tabindex: 0, role: "group", "aria-label": "The trials" });
  // Not `disabled`, which would drop the focus at the end of the list.
  const step = (by) => listed[position + by] && go(opening(view, listed[position + by]));
  const previous = h("button", { onclick: () => step(-1) }, "Previous ", h("kbd", "k"));
  const next = h("button", { onclick: () => step(1) }, "Next ", h("kbd", "j"));
  const close = h("button", { onclick: () => node.close() }, "Close ", h("kbd", "Esc"));
  const onkeydown = ({ key, ctrlKey, metaKey }) => {
    if (!ctrlKey && !metaKey && (key === "j" || key === "k")) step(key === "j" ? 1 : -1);
  };
  const onclose = () => !node.open && history.state?.open && history.back();
  const header = h("header", title, h("div.buttons", previous, next, close));
  const node = h("dialog", { "aria-labelledby": "shown-task", onkeydown, onclose }, header, content);

  // Gives the row that it shows, if the address names one.
  function open(wanted) {
    const row = rows.find((each) => isNamed(each.task, wanted.task) && isNamed(each.cell, wanted.cell));
    if (!row) return null;
    if (!view || href(listPart(view)) !== href(listPart(wanted))) listed = select(wanted);
    const moved = !node.open || listed[position]?.row !== row;
    [view, position] = [wanted, listed.findIndex((each) => each.row === row)];
    const { category, difficulty } = tasks.get(row.task);
    const place =
      position >= 0 && listed.length > 1 && [`${position + 1} of ${listed.length}`, describe(view)].filter(Boolean);
    const about = [place && place.join(", "), cells.length > 1 && row.cell, category, difficulty];
    fill(title, h("h2", { id: "shown-task" }, row.task), h("p.muted", about.filter(Boolean).join(" · ")));
    previous.ariaDisabled = !listed[position - 1];
    next.ariaDisabled = !listed[position + 1];

    const focused = document.activeElement;
    fill(content, taskContent(row, view));
    if (!node.open) node.showModal();
    if (moved) content.scrollTo(0, 0);
    if (!header.contains(focused)) (document.getElementById(focused.id) ?? content).focus();
    return row;
  }

  return { node, open };
}

function taskContent(row, view) {
  const all = pairs(row, view);
  const repeat = all.filter(({ after }) => isNamed(String(after.repeat), view.repeat));
  const pair = repeat.find(({ after }) => isNamed(after.arm, view.arm)) ?? repeat[0] ?? all[0];
  if (!pair) return h("p.muted", "No trial was selected here.");
  const { reference } = tasks.get(row.task);
  const text = (name, value) => value && h(`div.${name.toLowerCase()}`, h("h3", name), h("pre.prose", value));
  const asked = h("div", text("Prompt", promptOf(row)), text("Reference", reference));
  const shown = [pair.before, pair.after].filter(Boolean);
  return [h("div.overview", asked, scores(all, pair, view)), sideBySide(shown, (trial) => sideLabel(trial, view))];
}

// What sets a trial apart from the one beside it: its cell, a part that it held, or else its arm.
function sideOf(trial, { versus, part }) {
  if (versus) return trial.cell;
  if (part) return trial.parts.includes(Number(part)) ? "with the part" : "without the part";
  return trial.arm;
}

function sideLabel(trial, view) {
  return view.versus || view.part ? h("span.arm", sideOf(trial, view)) : armLabel(trial.arm);
}

// Every trial of the task, as a table whose headings choose the repeat and the arm.
function scores(all, chosen, view) {
  const everyTrial = [...new Set(all.flatMap(({ before, after }) => [before, after]))].filter(Boolean);
  const repeats = [...new Set(everyTrial.map((trial) => trial.repeat))].sort((a, b) => a - b);
  if (everyTrial.length <= 2 && repeats.length === 1) return null;
  const here = { ...view, repeat: chosen.after.repeat, arm: chosen.after.arm };
  const radio = (name, id, checked, change, label) => {
    const onchange = () => go({ ...here, ...change });
    return h("label", h("input", { type: "radio", name, id: `${name}-${id}`, checked, onchange }), label);
  };
  const sides = [...Map.groupBy(everyTrial, (trial) => sideOf(trial, view)).values()];
  const line = (side, at) => {
    const { arm } = side[0];
    const label = sideLabel(side[0], view);
    const choosable = sides.length > 2 && arm !== arms[0];
    const figure = (repeat) => {
      const trial = side.find((each) => each.repeat === repeat);
      const shown = trial && (trial === chosen.before || trial === chosen.after);
      return h(shown ? "td.shown" : "td", trial && trialMark(here, trial));
    };
    const name = choosable ? radio("arm", at, arm === here.arm, { arm }, label) : label;
    return h("tr", h("th", { scope: "row" }, name), repeats.map(figure));
  };
  const heading = (repeat) => radio("repeat", repeat, repeat === here.repeat, { repeat }, h("span", repeat));
  return h("div.scores", h("table", tableHead(["repeat", ...repeats.map(heading)]), h("tbody", sides.map(line))));
}
