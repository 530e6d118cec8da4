// Numbers in words.

const sideNames = ["initiator", "responder"];

const grouped = new Intl.NumberFormat("en-US");
const count = (n, noun) => `${grouped.format(n)} ${noun}${n === 1 ? "" : "s"}`;
const rounded = (value) => String(value >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${rounded(value)} ${units[unit]}`;
}

const formatSize = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const formatDuration = (seconds) => scaled(seconds * 1e6, 1000, ["µs", "ms", "s"]);
const formatTime = (seconds) => `${seconds.toFixed(6)} s`;
const formatFrames = ([first, last]) => (first === last ? `frame ${first}` : `frames ${first}–${last}`);
const formatOffset = (base, distance) => `0x${(BigInt(base) + BigInt(distance)).toString(16)}`;
