// How each kind of chart looks: its series, scales and axes, as uPlot options.

const FONT = `11px ${getComputedStyle(document.body).fontFamily}`;
const DAY = 86400;
const TIME_STEPS = [30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY, 2 * DAY, 5 * DAY, 10 * DAY];
const COUNT_STEPS = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();
const DURATION_MARKS = [1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1, 10, 60, 600, 3600, 21600, DAY, 7 * DAY, 100 * DAY];
const DURATION_UNITS = [["d", DAY], ["h", 3600], ["min", 60], ["s", 1], ["ms", 1e-3], ["µs", 1e-6]];

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clock = (options) => new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
const SECONDS = clock({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
const MINUTES = clock({ hour: "2-digit", minute: "2-digit" });
const DATE = clock({ month: "short", day: "numeric" });

export function duration(seconds) {
  const [unit, size] = DURATION_UNITS.find(([, size]) => seconds >= size * 0.9995) ?? DURATION_UNITS.at(-1);
  const amount = seconds / size;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${unit}`;
}

export function stretch(start, width) {
  const time = width < 60 ? SECONDS : MINUTES;
  return `${DATE.format(start * 1000)}, ${time.format(start * 1000)} – ${time.format((start + width) * 1000)}`;
}

// A canvas cannot read light-dark(), so an element resolves each token, afresh for every drawing.
function colour(element, token, opacity = 100) {
  return () => {
    element.style.outlineColor = `color-mix(in srgb, var(${token}) ${opacity}%, transparent)`;
    const resolved = getComputedStyle(element).outlineColor;
    element.style.outlineColor = "";
    return resolved;
  };
}

export function axes(element, vertical) {
  const shared = { font: FONT, stroke: colour(element, "--faint"), ticks: { show: false } };
  const label = (at, step) => {
    const date = new Date(at * 1000);
    const midnight = date.getHours() + date.getMinutes() + date.getSeconds() === 0;
    return (step >= DAY || midnight ? DATE : step < 60 ? SECONDS : MINUTES).format(date);
  };
  const values = (_, splits, axis, space, step) => splits.map((at) => label(at, step));
  return [
    { ...shared, size: 26, space: 76, incrs: TIME_STEPS, grid: { show: false }, values },
    { ...shared, size: 52, gap: 8, grid: { stroke: colour(element, "--line"), width: 1 }, ...vertical },
  ];
}

export function drawReleases(plot, element, releases) {
  const { ctx, bbox } = plot;
  const unit = uPlot.pxRatio;
  let labelledFrom = Infinity;
  ctx.save();
  Object.assign(ctx, { font: FONT.replace("11", 11 * unit), textBaseline: "middle", textAlign: "center", lineWidth: unit });
  ctx.setLineDash([3 * unit, 3 * unit]);
  ctx.strokeStyle = ctx.fillStyle = colour(element, "--accent")();
  // Newest first, so that it keeps its name where marks crowd.
  for (const { name, first_seen: at } of releases.toReversed()) {
    const x = Math.round(plot.valToPos(at, "x", true)) + 0.5;
    ctx.beginPath();
    ctx.moveTo(x, bbox.top - 4 * unit);
    ctx.lineTo(x, bbox.top + bbox.height);
    ctx.stroke();
    const text = name.length > 16 ? `${name.slice(0, 15)}…` : name;
    const half = ctx.measureText(text).width / 2;
    const middle = Math.min(x, bbox.left + bbox.width - half);
    if (middle + half + 8 * unit > labelledFrom) continue;
    ctx.fillText(text, middle, bbox.top - 12 * unit);
    labelledFrom = middle - half;
  }
  ctx.restore();
}

const outcomes = {
  format: (count) => count.toLocaleString("en"),
  // Tallest first, each painted over the one before. The dead are among the failed, so they cap that part.
  values({ succeeded, failed, dead, discarded, dispatched }) {
    const toDead = succeeded.map((count, i) => count + Math.max(failed[i], dead[i]));
    const layer = (own, top) => own.map((count, i) => (count ? top(i) : null));
    return [
      layer(discarded, (i) => toDead[i] + discarded[i]),
      layer(dead, (i) => toDead[i]),
      layer(failed, (i) => toDead[i] - dead[i]),
      layer(succeeded, (i) => succeeded[i]),
      // The last bucket is still filling, and would look like a fall.
      dispatched.with(-1, null),
    ];
  },
  options(element) {
    const paths = uPlot.paths.bars({ size: [0.74, Infinity, 1] });
    const bars = (token) => ({ paths, width: 0, fill: colour(element, token), points: { show: false } });
    return {
      series: [
        ...["--grey-fill", "--red-fill", "--orange-fill", "--calm-fill"].map(bars),
        { stroke: colour(element, "--slate"), width: 1.25, paths: uPlot.paths.spline(), points: { show: false } },
      ],
      scale: { range: (_, least, most) => [0, Math.max(4, most * 1.08)] },
      axis: { space: 36, incrs: COUNT_STEPS, values: (_, splits) => splits.map((count) => compact.format(count).replace("K", "k")) },
    };
  },
};

const percentiles = (name) => ({
  rows: ["p99", "p95", "p50"].map((percentile) => `${name}_${percentile}`),
  format: duration,
  values(series) {
    return this.rows.map((row) => series[row]);
  },
  options(element) {
    // A value between two gaps has no line, so it gets a dot.
    const alone = (plot, index) => {
      const values = plot.data[index];
      return [...values.keys()].filter((i) => values[i] !== null && values[i - 1] == null && values[i + 1] == null);
    };
    const line = (token, width) => {
      const stroke = colour(element, token);
      return { stroke, width, paths: uPlot.paths.spline(), points: { show: false, filter: alone, size: 5, fill: stroke } };
    };
    const range = (_, least, most) => [
      DURATION_MARKS.findLast((mark) => mark < (least ?? 0.01)) ?? 1e-7,
      DURATION_MARKS.find((mark) => mark > (most ?? 0.5)) ?? most,
    ];
    const splits = (_, axis, least, most) => {
      const marks = DURATION_MARKS.filter((mark) => mark >= least && mark <= most);
      return marks.filter((_, i) => i % Math.ceil(marks.length / 6) === 0);
    };
    return {
      series: [line("--p99", 1.25), line("--p95", 1.5), line("--p50", 1.75)],
      bands: [{ series: [1, 3], fill: colour(element, "--p95", 9) }],
      scale: { distr: 3, range },
      axis: { splits, filter: (_, marks) => marks, values: (_, marks) => marks.map(duration) },
    };
  },
});

export const KINDS = { outcomes, wait: percentiles("wait"), run: percentiles("run") };
