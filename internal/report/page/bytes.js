// The bytes of one part, coloured by layer, and its fields. Pointing at either marks the other.

const bytesPerLine = 16;
// A long part shows this many lines at its start and its end, until the reader asks for all.
const leadingLines = 6;
const trailingLines = 2;

function fieldsOf(part) {
  return part.fields.map(([kind, start, end, mask, value]) => ({ ...data.kinds[kind], start, end, mask, value }));
}

// Any other layer is a protocol above RDMAP.
const layerClass = (layer) => `layer-${{ MPA: "MPA", SCTP: "MPA", DDP: "DDP", RDMAP: "RDMAP" }[layer] ?? "data"}`;
const layerChip = (layer) => html("span", { class: `chip ${layerClass(layer)}` }, layer);

function bytesAndFields(part) {
  const fields = fieldsOf(part);
  const view = html("div", { onmouseover: point, onfocusin: point, onmouseleave: point, onclick: showField },
    html("p", { class: "legend" }, [...new Set(fields.map((field) => field.layer))].map(layerChip),
      html("span", { id: "pointed", class: "muted" }, "Point at a byte to see its field.")),
    dump(part, fields, false),
    html("h4", {}, "Fields"),
    html("div", { class: "fields" }, fields.map(fieldEntry)));

  function point({ target }) {
    const start = target.closest("[data-start]")?.dataset.start;
    for (const element of view.querySelectorAll(".pointed")) element.classList.remove("pointed");
    for (const element of view.querySelectorAll(`[data-start="${start}"]`)) element.classList.add("pointed");
    const named = fields.filter((field) => String(field.start) === start);
    if (named.length) $("pointed").textContent = named.map((field) => `${field.name}: ${field.value}`).join("; ");
  }

  function showField({ target }) {
    const start = target.closest(".dump [data-start]")?.dataset.start;
    view.querySelector(`.field[data-start="${start}"]`)?.focus();
  }
  return view;
}

function fieldEntry(field) {
  const size = field.end - field.start;
  const bytes = size === 1 ? `byte ${field.start}` : `bytes ${field.start}–${field.end - 1}`;
  const bits = field.mask ? `, mask 0x${field.mask.toString(16).padStart(2 * size, "0")}` : "";
  return html("div", { class: "field", "data-start": field.start, tabindex: -1 },
    layerChip(field.layer),
    html("div", {},
      html("strong", {}, field.name), " ", html("code", {}, field.value),
      html("p", { class: "muted" }, `${field.purpose} `, html("span", { class: "source" }, [field.section, bytes + bits].filter(Boolean).join(" · ")))));
}

function dump(part, fields, whole) {
  const bytes = Uint8Array.from(atob(part.bytes), (c) => c.charCodeAt(0));
  const total = Math.ceil(bytes.length / bytesPerLine);
  const lines = (from, to) => Array.from({ length: to - from }, (_, i) => dumpLine(bytes, fields, (from + i) * bytesPerLine));
  const folded = whole ? 0 : total - leadingLines - trailingLines;
  const unfold = () => view.replaceWith(dump(part, fields, true));
  const view = html("div", { class: "dump" },
    folded > 1
      ? [lines(0, leadingLines), button(`Show ${count(folded * bytesPerLine, "more byte")}`, unfold, { id: "unfold" }), lines(total - trailingLines, total)]
      : lines(0, total),
    bytes.length < part.captured && html("p", { class: "aside" }, `This page leaves out the next ${count(part.captured - bytes.length, "byte")}.`),
    part.captured < part.size && html("p", { class: "aside" }, `The capture lacks some or all of the last ${count(part.size - part.captured, "byte")}.`));
  return view;
}

const hexOf = (byte) => byte.toString(16).padStart(2, "0");
const letterOf = (byte) => (byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : "·");

function dumpLine(bytes, fields, start) {
  const end = Math.min(start + bytesPerLine, bytes.length);
  const runs = [];
  for (let at = start; at < end;) {
    const field = fields.find((f) => f.start <= at && at < f.end) ?? { layer: "data", start: at, end };
    const run = [...bytes.subarray(at, Math.min(field.end, end))];
    runs.push(html("span", { class: layerClass(field.layer), "data-start": field.start }, run.map(hexOf).join(" ")));
    at += run.length;
  }
  return html("div", { class: "line" },
    html("span", { class: "offset" }, String(start)),
    html("span", { class: "hex" }, runs),
    html("span", { class: "letters" }, [...bytes.subarray(start, end)].map(letterOf).join("")));
}
