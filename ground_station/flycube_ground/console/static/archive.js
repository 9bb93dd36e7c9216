// The archive view: plots, events and exports over a span, beside alarms and replay.

import { showAlarms, showLimits } from "./alarms.js";
import { download, get } from "./http.js";
import { byId, html, show, showOptions } from "./dom.js";
import { dateTime, inputUtcS, plain } from "./format.js";
import { bandPlot } from "./plots.js";
import { refreshReplay } from "./replay.js";
import { action, eventLine, offerSatellites, orNone, refreshNow } from "./widgets.js";

const PLOT_POINTS = 600;
const PX_PER_TIME_LABEL = 170;

let nowUtcS = 0;

function chosenSpan() {
  const lengthS = Number(byId("plot-span").value);
  const start = lengthS ? nowUtcS - lengthS : inputUtcS(byId("plot-start"));
  const end = lengthS ? nowUtcS : inputUtcS(byId("plot-end"));
  return { start: Math.max(0, start ?? 0), end: Math.max(0, end ?? nowUtcS) };
}

function numericNames(status) {
  const readings = status.satellites.flatMap((satellite) => Object.entries(satellite.readings));
  const names = readings.filter(([, { value }]) => typeof value === "number").map(([name]) => name);
  return [...new Set(["battery_mv", ...names.sort()])];
}

function seriesPlot(name, { utc_s: times, low, high }, limit, staleAfterS) {
  if (!times.length) return html("p", { class: "dim" }, "Nothing is archived in this span.");
  const width = byId("plot").parentElement.firstElementChild.clientWidth;
  const lengthS = Math.max(times.at(-1) - times[0], 60);
  const steps = Math.max(1, Math.floor(width / PX_PER_TIME_LABEL));
  const summary = `${name}: least ${plain(Math.min(...low))}, greatest ${plain(Math.max(...high))}`;
  // Hours within a day, dates over months, and both in between.
  const [from, to] = lengthS < 86400 ? [11, 19] : lengthS > 60 * 86400 ? [0, 10] : [5, 16];
  return [
    bandPlot({
      label: summary, width, height: 240, x: times, low, high,
      xTicks: Array.from({ length: steps + 1 }, (_, step) => times[0] + (lengthS * step) / steps),
      xText: (utcS) => dateTime(utcS).slice(from, to), yText: plain,
      limits: [limit?.low, limit?.high].filter(Number.isFinite),
      // The archive merges samples into points, whose times are up to three of their widths apart.
      longestStep: staleAfterS + (3 * lengthS) / PLOT_POINTS,
    }),
    html("small", {}, `${summary}, from ${dateTime(times[0])} to ${dateTime(times.at(-1))} UTC. ` +
      "The band holds every value."),
  ];
}

export async function refreshArchive(status, alarms) {
  nowUtcS = status.utc_s;
  const names = numericNames(status);
  offerSatellites(byId("plot-satellite"), status);
  showOptions(byId("plot-name"), names.map((name) => [name, name]));
  showAlarms(alarms, status);
  const [name, span] = [byId("plot-name").value, chosenSpan()];
  const [series, events, limits] = await Promise.all([
    get("series", { node_id: byId("plot-satellite").value, name, points: PLOT_POINTS, ...span }),
    get("events", span), get("limits"), refreshReplay(status),
  ]);
  show(byId("plot"), seriesPlot(name, series, limits.find((limit) => limit.name === name), status.stale_after_s));
  show(byId("events"), orNone(events.map((event) => eventLine(event, status)), "No events."));
  showLimits(limits, names);
}

byId("plot-form").onchange = () => {
  for (const field of document.querySelectorAll(".own-span")) field.hidden = byId("plot-span").value !== "";
  refreshNow();
};
for (const control of byId("exports").querySelectorAll("button")) {
  control.onclick = action(() => download(`export/${control.value}.csv`,
    { node_id: byId("plot-satellite").value, ...chosenSpan() }, `${control.value}.csv`));
}
