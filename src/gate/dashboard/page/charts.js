// Charts are drawn in a unit square that the page stretches, with their labels as plain elements over it.

import { h, redraw, remembered } from "./dom.js";
import { clock, sum } from "./format.js";

const SIZE = 1000;
export const canvas = (...paths) =>
  h("svg.canvas", { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", "aria-hidden": "true" }, paths);
export const at = (x, y) => `${(x * SIZE).toFixed(1)} ${(y * SIZE).toFixed(1)}`;
const place = (share) => `${(share * 100).toFixed(2)}%`;

/** Through each point, level at each, so that it never overshoots. */
const curve = (points) =>
  points
    .map(([x, y], i) => {
      if (i === 0) return `${at(x, y)}l0 0`;
      const middle = (points[i - 1][0] + x) / 2;
      return `C${at(middle, points[i - 1][1])} ${at(middle, y)} ${at(x, y)}`;
    })
    .join("");

function band(tone, top, bottom) {
  if (top.length === 0) return null;
  const area = bottom && h("path.area", { d: `M${curve(top)}L${curve(bottom.toReversed())}Z` });
  const dots =
    !bottom && top.length < 20 && h("path.stroke.points", { d: top.map(([x, y]) => `M${at(x, y)}l0 0`).join("") });
  return h("g", { class: tone }, area, h("path.stroke", { d: `M${curve(top)}` }), dots);
}

export function sparkline(tone, values) {
  const most = Math.max(...values.filter(Number.isFinite)) || 1;
  const top = values
    .map((value, i) => [i / Math.max(values.length - 1, 1), 0.95 - (value / most) * 0.85])
    .filter(([, y]) => Number.isFinite(y));
  return h(
    ".spark",
    canvas(
      top.length > 1 &&
        band(
          tone,
          top,
          top.map(([x]) => [x, 1]),
        ),
    ),
  );
}

function linearScale(values) {
  const rough = (Math.max(...values, 0) || 4) / 4;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 2.5, 5, 10].map((times) => times * unit).find((size) => size >= rough);
  const steps = Math.ceil((rough * 4) / step);
  return { ticks: Array.from({ length: steps + 1 }, (_, i) => i * step), y: (value) => 1 - value / (steps * step) };
}

function logScale(values) {
  const low = Math.floor(Math.log10(Math.min(...values, 0.01)));
  const high = Math.ceil(Math.log10(Math.max(...values, 0.1)));
  const ticks = Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i));
  return { ticks, y: (value) => 1 - (Math.log10(value) - low) / (high - low) };
}

export const legend = (series) =>
  h(
    ".legend",
    series.map(({ name, tone }) => h("span", { class: tone }, h("i.dot"), name)),
  );

/**
 * Each of `series` has a `name`, a `tone` and `of(point)`. They are stacked, unless `kind` is "lines" or "log".
 * The pointer, or the arrow keys, show one point's figures.
 */
export function chart(id, points, series, write, kind = "stacked") {
  const state = remembered(id, { x: null });
  const span = points.length > 1 ? points.at(-1).time - points[0].time : 1;
  const xs = points.map((point) => (point.time - points[0].time) / span);
  const heightOf = (point, index) =>
    kind === "stacked" ? sum(series.slice(0, index + 1), ({ of }) => of(point)) : series[index].of(point);
  const heights = series.map((_, index) => points.map((point) => heightOf(point, index)));
  const scale = (kind === "log" ? logScale : linearScale)(heights.flat().filter((value) => value > 0));
  const trace = (values) => values.map((value, i) => [xs[i], scale.y(value)]).filter(([, y]) => Number.isFinite(y));
  const bands = series.map(({ tone, of }, index) => {
    if (!points.some((point) => of(point) > 0)) return null;
    const floor = (kind === "stacked" && heights[index - 1]) || points.map(() => 0);
    return band(tone, trace(heights[index]), kind !== "log" && trace(floor));
  });

  const distances = xs.map((x) => Math.abs(x - state.x));
  const chosen = state.x === null ? -1 : distances.indexOf(Math.min(...distances));
  const point = points[chosen];
  const show = (x) => {
    state.x = x;
    redraw();
  };
  const listeners = {
    onpointermove: ({ clientX, currentTarget }) => {
      const { left, width } = currentTarget.getBoundingClientRect();
      show((clientX - left) / width);
    },
    onpointerleave: () => show(null),
    onblur: () => show(null),
    onkeydown: ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (step) show(xs[chosen < 0 ? xs.length - 1 : chosen + step] ?? state.x);
    },
  };
  const row = ({ name, tone, of }) => h("", { class: tone }, h("i.dot"), name, h("b", write(of(point))));
  return h(
    ".chart",
    h(
      ".plot",
      { id, tabindex: 0, role: "group", "aria-label": `${id}; the arrow keys read its figures`, ...listeners },
      h(
        "",
        scale.ticks.map((tick) => h(".rule", { style: { top: place(scale.y(tick)) } }, h("span", write(tick)))),
      ),
      canvas(bands.reverse()),
      point &&
        h(
          ".cursor",
          { class: xs[chosen] > 0.5 && "flipped", style: { left: place(xs[chosen]) } },
          h(".tip", { role: "status" }, h("time", clock(point.time)), series.map(row)),
        ),
    ),
    h(".times", points.length > 1 && [0, 0.5, 1].map((x) => h("span", clock(points[0].time + x * span)))),
  );
}
