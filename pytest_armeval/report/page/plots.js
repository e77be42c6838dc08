// About four round steps that cover low to high.
function ticks(low, high) {
  const rough = (high - low) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.8);
  const first = Math.floor(low / step + 1e-9);
  const length = Math.ceil(high / step - 1e-9) - first + 1;
  return Array.from({ length }, (_, n) => Number(((first + n) * step).toPrecision(6)));
}

function scale(marks, from, to) {
  return (value) => from + ((value - marks[0]) / (marks.at(-1) - marks[0])) * (to - from);
}

function effects() {
  const ends = report.comparisons.flatMap((each) => each.ci ?? [each.delta ?? 0]);
  const [low, high] = [Math.min(-0.05, ...ends) - 0.02, Math.max(0.05, ...ends) + 0.02];
  const marks = ticks(low, high).filter((mark) => mark >= low && mark <= high);
  const x = scale([low, high], 0, 100);
  const at = (value) => ({ style: { left: `${x(value)}%` } });

  function row(each, effect) {
    const { delta, ci } = each;
    const [change, interval] = effect.split(/ (.*)/);
    const bar = ci && { left: `${x(ci[0])}%`, right: `${100 - x(ci[1])}%` };
    return h(
      "div.effect",
      armLabel(each.arm),
      h(
        `div.track.${tone(each.verdict)}`,
        marks.map((mark) => h(mark ? "i.rule" : "i.rule.zero", at(mark))),
        bar && h("i.interval", { style: bar }),
        delta !== null && h("i.point", at(delta)),
      ),
      h("div.result", h("b", change), h("small.muted", interval)),
      badge(each),
    );
  }

  const rows = sections.map(({ cell, effects }) => [
    sections.length > 1 && h("h3", cell),
    report.comparisons.filter((each) => each.cell === cell).map((each) => row(each, effects[each.arm])),
  ]);
  const axis = marks.map((mark) => h("span", at(mark), mark > 0 ? `+${mark}` : mark));
  return h(
    "section.card.effects",
    h("h2", "Effect on the score"),
    h("p.muted", `Mean change per task against ${names[baseline]}, with its 95% interval.`),
    rows,
    h("div.effect", { "aria-hidden": "true" }, h("span"), h("div.axis", axis)),
  );
}

function costs() {
  const scored = report.summaries.filter((each) => each.score !== null);
  const points = scored.filter((each) => each.cost_per_trial !== null);
  const dearest = Math.max(0, ...points.map((each) => each.cost_per_trial));
  if (!dearest) return null;
  const [across, up] = [ticks(0, dearest * 1.05), [0, 0.25, 0.5, 0.75, 1]];
  const [x, y] = [scale(across, 40, 400), scale(up, 226, 18)];
  const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });
  const label = (text, x, y, anchor, kind = "tick") =>
    svg("text", { x, y, "text-anchor": anchor, class: kind }, text);

  function cell({ cell: name }) {
    const mine = points.filter((each) => each.cell === name);
    const place = (each) => [x(each.cost_per_trial), y(each.score)];
    const origin = mine.find((each) => each.baseline) ?? mine[0];
    if (!origin) return null;
    const [left, top] = place(origin);
    const dot = (each) => {
      const [cx, cy] = place(each);
      const cost = each.cost_per_trial.toPrecision(2);
      const title = `${name}, ${names[each.arm]}: ${each.score.toFixed(2)} at $${cost} a trial`;
      return svg("circle", { cx, cy, r: 6, class: colour(each.arm) }, svg("title", {}, title));
    };
    return [
      mine.map((each) => line("link", left, top, ...place(each))),
      mine.map(dot),
      sections.length > 1 &&
        label(name, left + (left > 260 ? -10 : 10), top + 14, left > 260 ? "end" : "start", "name"),
    ];
  }

  const unknown = scored.length - points.length;
  return h(
    "section.card.costs",
    h("h2", "Score against cost"),
    h(
      "p.muted",
      "Dollars per trial; up and left is better.",
      unknown > 0 && ` Left out, as their cost is unknown: ${unknown} of ${scored.length}.`,
    ),
    svg(
      "svg",
      { viewBox: "0 0 424 252", role: "img", "aria-label": "The tables' scores against $/trial" },
      up.map((mark) => [line("rule", 40, y(mark), 400, y(mark)), label(mark, 32, y(mark) + 4, "end")]),
      across.map((mark) => label(`$${mark}`, x(mark), 246, "middle")),
      sections.map(cell),
    ),
    h("p.legend", report.arms.map((arm) => armLabel(arm.name))),
  );
}

