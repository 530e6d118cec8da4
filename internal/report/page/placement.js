// A picture for each STag and receive queue: offsets across, and segments downwards.

const columns = 256;
const regionsAtFirst = 6;
const pictureHeight = 192;
const tallestStrip = 22;

const stripKinds = {
  send: "Send", write: "Write", read: "Read Response",
  late: "came late: sent again after a loss, or overtaken on the way",
  refused: "refused, wholly or in part: it was corrupt, caused the Terminate, or came after the cause",
};

function drawPlacement(limit = regionsAtFirst) {
  const { regions, unpictured } = state.connection;
  const kinds = new Set(regions.flatMap((region) => region.strips.map(kindOf)));
  replace($("regions"),
    html("p", { class: "legend" }, Object.entries(stripKinds).filter(([kind]) => kinds.has(kind)).map(([kind, label]) =>
      html("span", {}, html("span", { class: `swatch fill-${kind}` }), label))),
    html("div", { class: "cards" }, regions.slice(0, limit).map(picture)),
    regions.length > limit && button(`Show ${count(regions.length - limit, "more region")}`, () => drawPlacement(Infinity), { id: "more-regions" }),
    unpictured > 0 && html("p", { class: "aside" }, `${count(unpictured, "segment")} went to further regions, which this page leaves out.`),
    !regions.length && !unpictured && html("p", { class: "aside" }, "No payload was sent on this connection."));
}

const kindOf = (strip) => (strip.refused ? "refused" : strip.late ? "late" : strip.class);

function picture(region) {
  const { strips, stag, perStrip } = region;
  const height = Math.min(tallestStrip, pictureHeight / strips.length);
  const labelEvery = Math.ceil(16 / height) * (height < 16 ? 2 : 1);
  const offset = (distance) => (stag ? formatOffset(region.base, distance) : `byte ${grouped.format(distance)}`);
  const notes = [
    `${count(region.bytes, "byte")} in ${count(region.segments, "segment")}.`,
    !stag && "Each Send fills a buffer of its own.",
    perStrip > 1 && `A bar stands for ${count(perStrip, "segment")}.`,
  ];
  return html("figure", { class: "panel region" },
    html("figcaption", {},
      html("strong", {}, `The ${sideNames[region.owner]}'s ${stag ? `STag ${stag}` : "receive queue"}`),
      html("p", { class: "muted" }, notes.filter(Boolean).join(" "))),
    html("div", { class: "scale" }, html("span", {}, offset(0)), html("span", {}, stag ? `+${count(region.width, "byte")}` : offset(region.width))),
    strips.map((strip, i) => {
      const row = strip.row && rowAt(strip.row);
      const range = `${offset(strip.low)} to ${offset(strip.high)}`;
      const label = stag ? count(strip.high - strip.low, "byte") : `MSN ${strip.msn ?? 0}`;
      const bars = strip.runs.map(([from, to]) => html("span", {
        class: `bar fill-${kindOf(strip)}`, style: { left: percent(from / columns), width: percent((to - from) / columns) },
      }, height >= 16 && perStrip === 1 && to - from > columns / 5 && label));
      return html(row ? "a" : "div", {
        class: classes("strip", height < 6 && "thin"), style: { height: `${height}px` }, href: row ? addressOf(row) : false, tabindex: i > 0 && row ? -1 : false,
        title: `${formatTime(strip.time)}, frame ${strip.frame}: ${range}${stag ? "" : ` of ${label}`}`,
      }, html("span", { class: "when" }, i % labelEvery === 0 && formatTime(strip.time)), html("span", { class: "memory" }, bars));
    }));
}
