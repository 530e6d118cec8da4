// How a message nests: a band for each layer, all on the scale of the bytes on the wire.

const isWrapping = (field) => field.layer === "MPA" || field.layer === "SCTP";

// layOut puts a row's parts end to end, with a hole wherever some are left out.
function layOut(row) {
  const holeWidth = row.parts.reduce((sum, part) => sum + part.size, 0) / 5;
  const spans = [];
  const holes = [];
  let end = 0;
  let index = 0;
  const skipTo = (next) => {
    if (next > index + 1) holes.push({ start: end, end: (end += holeWidth), missing: next - index - 1 });
    index = next;
  };
  row.parts.forEach((part, position) => {
    skipTo(part.index);
    const inner = fieldsOf(part).filter((field) => !isWrapping(field));
    const [from, to] = inner.length ? [inner[0].start, inner.at(-1).end] : [0, part.size];
    spans.push({ part, position, start: end, end: end + part.size, from: end + from, to: end + to });
    end += part.size;
  });
  skipTo(row.count + 1);
  return { spans, holes, width: end };
}

// packetsOf joins the pieces that travelled in one packet, and finds the packets that were overtaken.
function packetsOf(spans) {
  const packets = [];
  for (const { part, start } of spans) {
    let at = start;
    for (const [frame, , size, total] of part.pieces) {
      const last = packets.at(-1);
      if (last?.frame === frame && last.end === at) Object.assign(last, { end: at + size, size: last.size + size });
      else packets.push({ frame, start: at, end: at + size, size, total });
      at += size;
    }
  }
  let earliest = Infinity;
  for (const packet of packets.toReversed().filter(({ frame }) => frame)) {
    packet.late = packet.frame > earliest;
    earliest = Math.min(earliest, packet.frame);
  }
  return packets;
}

function nesting(row) {
  const { sctp } = state.connection;
  const { spans, holes, width } = layOut(row);
  const place = (start, end) => ({ left: percent(start / width), width: percent((end - start) / width) });
  const box = (kind, start, end, label, title = label, onclick = () => {}) => {
    const share = (end - start) / width;
    return html("div", { class: classes("box", kind, share < 0.008 && "sliver"), style: place(start, end), title, onclick },
      share > 0.1 && html("span", { class: label.length > 12 && "long" }, label));
  };
  const partBox = (layer, { part, position }, start, end, label) =>
    box(classes("pick", layer, row.count > 1 && position === state.part && "selected", part.faulty && "faulty"),
      start, end, row.count > 1 ? `segment ${part.index}` : label, `Segment ${part.index}: ${label}`, () => selectPart(position));
  const band = (label, boxes, whole) => [html("div", { class: "band-name" }, label), html("div", { class: "band" }, boxes,
    !whole && holes.map((hole) => box("hole", hole.start, hole.end, "left out", `This page leaves out ${count(hole.missing, "segment")}`)))];

  const packets = packetsOf(spans);
  const packetBoxes = packets.map((p) => (p.frame
    ? box(classes("packet", p.late && "fill-late"), p.start, p.end, `${!sctp && p.size < p.total ? "part of " : ""}frame ${p.frame}`,
      `Frame ${p.frame}: ${p.size} of its ${p.total} bytes`)
    : box("hole", p.start, p.end, "not captured")));
  const packetName = sctp ? "SCTP packet" : "TCP segment";
  const isMessage = Boolean(row.header);
  const wrapper = sctp ? "SCTP chunk" : isMessage ? "MPA FPDU" : "MPA frame";
  const wrapping = (part) => (isMessage ? `adds ${sctp ? "a sequence number" : "a length and a CRC field"}, making ` : "") + count(part.size, "byte");
  const [first, last] = [spans[0], spans.at(-1)];
  return html("div", { class: "nesting" },
    isMessage && band("1 RDMAP message", row.size ? box("layer-RDMAP", first.from + row.header, last.to, count(row.size, "byte")) : "empty", true),
    isMessage && band(count(row.count, "DDP segment"), spans.map((s) => partBox("layer-DDP", s, s.from, s.to, `adds a header of ${row.header} bytes`))),
    band(count(row.count, wrapper), spans.map((s) => partBox("layer-MPA", s, s.start, s.end, wrapping(s.part)))),
    band(holes.length ? `${packetName}s` : count(new Set(packets.map((p) => p.frame).filter(Boolean)).size, packetName), packetBoxes),
    packets.some((p) => p.late) && html("p", { class: "muted" }, html("span", { class: "swatch fill-late" }), stripKinds.late));
}
