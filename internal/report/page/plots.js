// Throughput, Reads in flight and Read latency. The sides differ in shape as well as in colour.

const plot = { width: 420, height: 190, left: 68, right: 10, top: 10, bottom: 24 };

function drawPlots() {
  const { plots, blind } = state.connection;
  const noReads = "The capture has no Read on this connection.";
  const sparse = plots.bytes.flat().filter(Boolean).length < plots.bytes[0].length / 4;
  const latencies = plots.latency.flat().filter((bin) => bin.count);
  const total = (key) => latencies.reduce((sum, bin) => sum + (bin[key] ?? 0), 0);
  replace($("charts"),
    chart({
      id: "throughput", title: "Throughput", verb: "sent by", empty: "No payload was sent on this connection.",
      note: `Payload, averaged over each ${formatDuration(plots.step)}.${sparse ? " With so little traffic, this shows when data went, and not how fast the link is." : ""}`,
      series: plots.bytes.map((bins) => bins.map((bytes) => bytes / plots.step)),
      draw: steps, format: (rate) => `${formatSize(rate)}/s`, base: 1024,
    }),
    chart({
      id: "in-flight", title: "Reads in flight", verb: "asked by", empty: noReads,
      note: `The most Read Requests that awaited their responses at once.${blind ? " The capture has gaps, so these may be off." : ""}`,
      series: plots.inFlight, draw: steps, format: String, base: 1000, least: 2,
    }),
    chart({
      id: "latency", title: "Read latency", verb: "asked by", empty: "The capture has no answered Read that can be timed.",
      note: `From request to last byte. ${count(total("count"), "Read")} took ${formatDuration(total("sum") / total("count"))} on average.`
        + (latencies.some((bin) => bin.count > 1) ? " A mark is the mean of a moment's Reads, and its line their range." : ""),
      series: plots.latency.map((bins) => bins.map((bin) => bin.max ?? 0)),
      draw: (_, side, x, y) => marks(plots.latency[side], side, x, y), format: formatDuration, base: 1000,
    }));
}

// ceiling gives the next round number, in units that are powers of base.
function ceiling(value, base) {
  const unit = base ** Math.floor(Math.log(value) / Math.log(base));
  return unit * [1, 2, 4, 6, 8, 10, 20, 40, 60, 80, 100, 200, 400, 600, 800, base, 2 * base].find((n) => n * unit >= value);
}

function chart({ id, title, verb, empty, note, series, draw, format, base, least = 0 }) {
  const sides = [0, 1].filter((side) => series[side].some(Boolean));
  const caption = (text) => html("figcaption", {}, html("strong", {}, title), html("p", { class: "muted" }, text));
  if (!sides.length) return html("figure", { id, class: "panel" }, caption(empty));

  const { start, step } = state.connection.plots;
  const bins = series[0].length;
  const peak = Math.max(...series.flat());
  const top = ceiling(Math.max(peak, least), base);
  const x = (bin) => plot.left + (bin / bins) * (plot.width - plot.left - plot.right);
  const y = (value) => plot.top + (1 - value / top) * (plot.height - plot.top - plot.bottom);
  return html("figure", { id, class: "panel" }, caption(note),
    svg("svg", { class: "chart", viewBox: `0 0 ${plot.width} ${plot.height}`, role: "img", "aria-label": `${title}, at most ${format(peak)}` },
      [0, top / 2, top].map((value) => [
        svg("path", { class: "grid", d: `M${x(0)} ${y(value)}H${x(bins)}` }),
        svg("text", { x: x(0) - 6, y: y(value) + 4, "text-anchor": "end" }, value ? format(value) : "0"),
      ]),
      ["start", "middle", "end"].map((anchor, i) =>
        svg("text", { x: x((i * bins) / 2), y: plot.height - 6, "text-anchor": anchor }, formatTime(start + (i * bins * step) / 2))),
      sides.map((side) => svg("g", { class: `series side-${side}` }, draw(series[side], side, x, y)))),
    html("p", { class: "legend" }, sides.map((side) => html("span", {},
      svg("svg", { class: `series side-${side}`, width: 26, height: 10 }, draw === steps ? svg("path", { class: "steps", d: "M0 5H22" }) : mark(side, 13, 5)),
      `${verb} the ${sideNames[side]}`))));
}

function steps(values, side, x, y) {
  return svg("path", { class: "steps", d: `M${x(0)} ${y(0)}${values.map((value, bin) => `V${y(value)}H${x(bin + 1)}`).join("")}V${y(0)}` });
}

const mark = (side, x, y) => (side ? svg("rect", { x: x - 3, y: y - 3, width: 6, height: 6 }) : svg("circle", { cx: x, cy: y, r: 3 }));

function marks(bins, side, x, y) {
  return bins.map(({ count: reads, sum = 0, min = 0, max = 0 }, bin) => reads && [
    svg("path", { class: "range", d: `M${x(bin + 0.5)} ${y(min)}V${y(max)}` }),
    mark(side, x(bin + 0.5), y(sum / reads)),
  ]);
}
