// About five round steps from low to high.
function ticks(low, high) {
  const rough = (high - low) / 6;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, n) => Number(((first + n) * step).toPrecision(6)));
}

// Changes on one scale. Each is {delta, ci}, as a share: 0.1 is drawn at +10.
function changePlot(changes, unit = "") {
  const ends = changes.flatMap(({ delta, ci }) => [delta ?? 0, ...(ci ?? [])]);
  const [least, most] = [Math.min(-0.05, ...ends), Math.max(0.05, ...ends)];
  const [low, high] = [least - (most - least) / 20, most + (most - least) / 20];
  const x = (value) => (100 * (value - low)) / (high - low);
  const at = (value) => ({ style: { left: `${x(value)}%` } });
  const marks = ticks(low, high);
  const label = (mark) => `${mark > 0 ? "+" : ""}${Number((mark * 100).toPrecision(6))}${unit}`;
  const isMinor = (mark) => marks.length > 4 && (marks.indexOf(mark) - marks.indexOf(0)) % 2;
  const number = (mark) => h(isMinor(mark) ? "span.minor" : "span", at(mark), label(mark));
  const lines = () => marks.map((mark) => h(mark ? "i.tick" : "i.tick.zero", at(mark)));
  const interval = ([from, to]) => h("i.interval", { style: { left: `${x(from)}%`, right: `${100 - x(to)}%` } });
  const point = (delta) => delta !== null && h("i.point", at(delta));
  return {
    track: ({ delta, ci }, tone) => h(`div.track.${tone}`, lines(), ci && interval(ci), point(delta)),
    axis: () => h("div.finding", { "aria-hidden": "true" }, h("div.axis", marks.map(number))),
  };
}

// One bar for each [arm, share of the full length]. With no arm it is grey.
function bars(...lengths) {
  const bar = ([arm, share]) => h("div", h(`i.${armColour(arm)}`, { style: { width: `${100 * share}%` } }));
  return h("div.bars", lengths.map(bar));
}
