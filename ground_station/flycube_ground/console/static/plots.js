// Plots as inline SVG.

import { svg } from "./dom.js";

const SKY_RADIUS = 52;
const MARGIN = { left: 54, right: 14, top: 12, bottom: 24 };
const MAX_DOTS = 120;

function skyPoint([azimuth, elevation]) {
  const [radius, angle] = [SKY_RADIUS * (1 - elevation / 90), (azimuth * Math.PI) / 180];
  return [radius * Math.sin(angle), -radius * Math.cos(angle)];
}

/** The sky with north up: a small dot where the pass begins, and a large one on the satellite. */
export function skyPlot(track, shareDone) {
  const points = track.map(skyPoint);
  const mark = ([cx, cy], r, kind) => svg("circle", { cx, cy, r, class: kind });
  const label = `Sky plot: rises at azimuth ${Math.round(track[0][0])}°, ` +
    `sets at ${Math.round(track.at(-1)[0])}°`;
  return svg("svg", { viewBox: "-68 -68 136 136", width: 136, role: "img", "aria-label": label },
    [1, 2, 3].map((ring) => mark([0, 0], (SKY_RADIUS * ring) / 3, "rule")),
    svg("path", { class: "rule", d: `M${-SKY_RADIUS} 0H${SKY_RADIUS}M0 ${-SKY_RADIUS}V${SKY_RADIUS}` }),
    [..."NESW"].map((letter, quarter) => {
      const [x, y] = skyPoint([quarter * 90, -16]);
      return svg("text", { x, y: y + 4, "text-anchor": "middle" }, letter);
    }),
    svg("polyline", { class: "trace", points: points.join(" ") }),
    mark(points[0], 3.5, "dot"),
    shareDone >= 0 && shareDone <= 1 && mark(points[Math.round(shareDone * (points.length - 1))], 6, "now"));
}

/** About `count` round numbers that enclose low and high. */
export function roundTicks(low, high, count, leastStep = 0) {
  if (low === high) return roundTicks(low - 1, high + 1, count, leastStep);
  const rough = Math.max((high - low) / count, leastStep);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((factor) => factor * decade).find((size) => size >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** The indices of `x`, in runs that have no step over `longestStep`. */
function unbrokenRuns(x, longestStep) {
  const runs = [];
  x.forEach((value, index) => {
    if (index === 0 || value - x[index - 1] > longestStep) runs.push([]);
    runs.at(-1).push(index);
  });
  return runs;
}

/** The band from `low` to `high` over `x`, broken at gaps. The ends of `xTicks` bound the plot. */
export function bandPlot({
  label, width, height, x, low, high, xTicks, xText, yText, limits = [], longestStep = Infinity,
}) {
  const yTicks = roundTicks(Math.min(...low, ...limits), Math.max(...high, ...limits), 4);
  const scale = (ticks, from, to) => (value) =>
    from + ((to - from) * (value - ticks[0])) / (ticks.at(-1) - ticks[0]);
  const [left, right] = [MARGIN.left, width - MARGIN.right];
  const across = scale(xTicks, left, right);
  const up = scale(yTicks, height - MARGIN.bottom, MARGIN.top);
  const edge = (values, run) => run.map((index) => [across(x[index]), up(values[index])]);
  const level = (value, kind) => svg("path", { class: kind, d: `M${left} ${up(value)}H${right}` });
  const text = (atX, y, anchor, words) => svg("text", { x: atX, y, "text-anchor": anchor }, words);
  const anchor = (index) => (index === 0 ? "start" : index === xTicks.length - 1 ? "end" : "middle");
  return svg("svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": label },
    yTicks.map((tick) => [level(tick, "rule"), text(left - 8, up(tick) + 4, "end", yText(tick))]),
    xTicks.map((tick, index) => text(across(tick), height - 5, anchor(index), xText(tick))),
    limits.map((limit) => [level(limit, "limit"), text(right, up(limit) - 4, "end", `limit ${yText(limit)}`)]),
    unbrokenRuns(x, longestStep).map((run) => [
      svg("polygon", { class: "band", points: [...edge(high, run), ...edge(low, run).reverse()].join(" ") }),
      // A lone point has no line to show it.
      (x.length <= MAX_DOTS || run.length === 1) &&
        edge(high, run).map(([cx, cy]) => svg("circle", { class: "dot", cx, cy, r: 2.5 })),
    ]));
}
