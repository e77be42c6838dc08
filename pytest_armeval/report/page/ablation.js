// The ablated file from top to bottom, with each part's size, verdict and effects beside it.
const GOOD = { helps: "good", better: "good", cheaper: "good" };
const TONES = { ...GOOD, mixed: "warn", harms: "bad", worse: "bad", dearer: "bad" };

function ablatedFile() {
  const aboutOf = ({ metric }) =>
    ["score", "cost"].includes(metric) ? { about: metric } : { about: "rule", rule: metric };
  // A rule's effect is on the share that broke it, but it reads, and is drawn, as the share that kept it.
  const drawn = (effect) =>
    aboutOf(effect).rule ? { delta: -effect.delta, ci: effect.ci?.map((end) => -end).reverse() } : effect;
  const plot = changePlot(report.parts.flatMap((part) => part.effects).map(drawn));
  const largest = Math.max(1, ...report.parts.map((part) => part.tokens));
  const kept = (text) => text.trim() && h("div.part.kept", h("pre", text.trim()), h("p.muted", "Always kept"));

  function section({ lead, text, tail, tokens, verdict, effects }, part) {
    const isClear = (effect) => effect.verdict in TONES;
    const row = (effect) => {
      const said = isClear(effect)
        ? { verdict: effect.verdict, tone: TONES[effect.verdict] }
        : { verdict: "unclear", tone: "neutral" };
      const view = { ...aboutOf(effect), part, gains: said.tone === "good" && 1 };
      return finding(view, { ...said, name: effect.text, plot: plot.track(drawn(effect), said.tone) });
    };
    const [unclear, tone] = [effects.filter((effect) => !isClear(effect)), TONES[verdict] ?? "neutral"];
    const findings = [
      h("div.weight", badge(verdict, tone), bars([null, tokens / largest]), h("span.muted", count(tokens, "token"))),
      effects.filter(isClear).map(row),
      unclear.length > 0 &&
        fold(`No clear effect on ${unclear.map(({ metric }) => metric).join(", ")}`, unclear.map(row)),
    ];
    return [kept(lead), h(`div.part.${tone}`, h("pre", text.trim()), h("div", findings)), kept(tail)];
  }

  const hint =
    "Each trial had a random half of the parts, and is compared with one that had the other half. " +
    "The dot is what having a part changed, and the line is the range that the true change is likely in (95% sure).";
  return question("ablation", `Which parts of ${report.ablated} earn their place?`, hint, report.parts.map(section));
}
