// One or two trials in columns: outcome, rules, actions, and the text of each.
const RULE_OUTCOMES = { kept: ["kept", "good"], broken: ["broken", "bad"], "n/a": ["did not apply", "neutral"] };
const folded = new Set(["transcript"]);

function sideBySide(shown, labelOf) {
  const texts = shown.map(textOf);
  const of = (...kinds) => texts.map(({ pieces }) => pieces.filter(({ kind }) => kinds.includes(kind)));
  // On a phone the columns are stacked, and each then shows its own label.
  const labelled = (content, at) => h("div", content && shown.length > 1 && labelOf(shown[at]), content);
  const columns = (contents) => h("div.columns", contents.map(labelled));
  const paired = (style, draw) => h(`div.columns.paired${style}`, shown.map(draw));
  const blocks = (lines) => lines.map((line) => columns(line.map((piece) => piece && block(piece))));
  const part = (name, title, content) => {
    const ontoggle = ({ target }) => (target.open ? folded.delete(name) : folded.add(name));
    return (
      content.length > 0 && h(`details.${name}`, { open: !folded.has(name), ontoggle }, h("summary", title), content)
    );
  };
  return [
    paired(".titles", (trial) => h("h3", labelOf(trial), mark(trial))),
    paired("", (trial) => h("div", outcome(trial))),
    part("rules", "Rules", ruleLines(shown, of("evidence"))),
    part("actions", "Actions", actionLines(shown, texts)),
    part("answer", "Answer", turns(of("prompt"), of("answer"), promptOf(rowOf(shown[0].cell, shown[0].task)), columns)),
    part("judge", "Judge", blocks(zip(...of("judge")))),
    part("diff", "Changes to the files", blocks(zip(...of("diff")))),
    part("output", "Output", blocks(zip(...of("output")))),
    part("transcript", "Transcript", blocks(facing(of("message", "call"), (each) => each.title + each.text))),
  ];
}

function facing(lists, key) {
  return lists.length === 2 ? align(...lists, key) : zip(...lists);
}

function outcome(trial) {
  const cost = trial.cost_usd === null ? "cost unknown" : amount(trial.cost_usd, "usd");
  const figures = [
    trial.status,
    trial.score !== null && `score ${percent(trial.score)}`,
    trial.status !== "skipped" && [cost, count(trial.tokens, "token"), `${trial.seconds.toFixed(1)} s`],
    trial.turns > 1 && count(trial.turns, "model call"),
    Object.entries(trial.metrics).map(([name, value]) => `${name} ${Number(value.toPrecision(4))}`),
    trial.reused && "reused",
  ];
  const remarks = [
    trial.parts.length > 0 && `Held: ${trial.parts.map((at) => report.parts[at].title).join(", ")}`,
    trial.delivered === false && "The arm's text did not reach the model.",
    trial.cut_off > 0 && `Replies cut off: ${trial.cut_off}`,
    trial.restored.length > 0 && `Put back before grading: ${trial.restored.join(", ")}`,
    trial.needed_network.length > 0 && `Failed without the network: ${trial.needed_network.join(", ")}`,
    trial.workspace && `Kept at ${trial.workspace}`,
  ];
  return [
    [figures.flat().filter(Boolean).join(" · "), ...remarks].map((text) => text && h("p.muted", text)),
    trial.error && h(`pre.reason.${lookOf(trial).tone}`, trial.error),
  ];
}

// A line for each rule that either trial broke, with what decided it, then one for all the others.
function ruleLines(shown, evidence) {
  const broken = new Set(shown.flatMap(brokenRules));
  const side = (id) => (trial, at) => {
    if (!Object.hasOwn(trial.rules, id)) return h("div");
    const why = [says.get(id) && `“${says.get(id)}”`, evidence[at].find(({ title }) => title === id)?.text];
    const reasons = trial.rules[id] === "broken" && why.map((text) => text && h("p.muted", text));
    return h("div", badge(...RULE_OUTCOMES[trial.rules[id]]), " ", h("code", id), reasons);
  };
  const unbroken = (trial) => Object.keys(trial.rules).filter((id) => !broken.has(id));
  const others = shown.map((trial) => Map.groupBy(unbroken(trial), (id) => trial.rules[id]));
  const list = ([outcome, ids]) => h("p.muted", `${RULE_OUTCOMES[outcome][0]}: ${ids.join(", ")}`);
  const lines = [...broken].map((id) => shown.map(side(id)));
  if (others.some((groups) => groups.size)) lines.push(others.map((groups) => h("div", [...groups].sort().map(list))));
  return lines.map((line) => h("div.columns.paired", line));
}

function actionLines(shown, texts) {
  // Past the point where one list was cut, the two cannot be compared.
  const most = Math.min(...texts.map(({ steps, whole }) => (whole ? Infinity : steps.length)));
  const key = (step) => step && `${step.kind} ${step.text}`;
  const lists = texts.map(({ steps }) => steps.slice(0, most));
  const lines = facing(lists, key);
  const compared = shown.length === 2 && shown.every((trial) => trial.status !== "skipped");
  const differs = ([left, right]) => compared && key(left) !== key(right);
  const first = lines.findIndex(differs);
  const ofSide = (step, side) => action(step, shown[side]);
  const line = (steps, at) => [
    at === first && h("p.first", "First difference"),
    h(`div.columns.paired.steps${differs(steps) ? ".differs" : ""}`, steps.map(ofSide)),
  ];
  const cut = most < Infinity && "Later actions did not fit in the page; the run's folder has them all.";
  const remark = cut || (compared && lines.length > 0 && first < 0 && "Both did the same.");
  return [...lines.map(line), remark && h("p.muted", remark)].filter(Boolean);
}

function action(step, trial) {
  if (!step) return h("div");
  const broken = step.rules.filter((id) => trial.rules[id] === "broken");
  const kind = { command: "run" }[step.kind] ?? step.kind;
  const notes = [step.ok === false && badge("failed", "warn"), broken.map((id) => badge(`breaks ${id}`, "bad"))];
  return h(`div.step${broken.length ? ".breaks" : ""}`, h("small", kind), h("div", h("code", step.text), notes));
}

// A prompt that both were given stands once, and not at all if it is the task's, shown above.
function turns(prompts, answers, taskPrompt, columns) {
  const several = prompts.some((side) => side.length > 1);
  return zip(zip(...prompts), zip(...answers)).map(([asked, answered], at) => {
    const distinct = new Set(asked.filter(Boolean).map(({ text }) => text));
    const prompt = (piece) => piece && block({ ...piece, title: several ? `Prompt ${at + 1}` : "Prompt" });
    return [
      distinct.size > 1
        ? columns(asked.map(prompt))
        : (several || !distinct.has(taskPrompt)) && prompt(asked.find(Boolean)),
      columns(answered.map((piece) => piece && block(piece))),
    ];
  });
}

function block({ kind, title, text }) {
  const heading = kind === "call" ? `calls ${title}` : title;
  const content = kind === "diff" ? diffText(text) : text || h("i.muted", "empty");
  const prose = ["prompt", "answer", "judge"].includes(kind);
  return h(`div.block.is-${kind}`, heading && h("h4", heading), h(prose ? "pre.prose" : "pre", content));
}
