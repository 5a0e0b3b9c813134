// The ways to colour a graph. Each gives a node's colour, and a legend of [colour, label].

const PLAIN = "#ffffff";
const KINDS = {
  product: ["#cfe0fc", "convolution, product"],
  elementwise: ["#fdecc8", "elementwise"],
  reduction: ["#d3f1dc", "pooling, reduction"],
  movement: ["#eceef2", "data movement"],
  conversion: ["#e6dcfb", "change of type"],
  control: ["#fbdcec", "control flow, state"],
  other: [PLAIN, "other"],
  io: ["#c3ebef", "input, output"],
};
const DEVICE_COLOURS = ["#cfe0fc", "#fdecc8", "#d3f1dc", "#e6dcfb", "#fbdcec", "#c3ebef"];
const SNR_BANDS = [[10, "#f7a199"], [20, "#fbc79a"], [30, "#fdecb0"], [Infinity, "#d3f1dc"]];

function byKind(nodes) {
  const used = new Set(nodes.map((node) => node.kind));
  const legend = Object.keys(KINDS).filter((kind) => used.has(kind)).map((kind) => KINDS[kind]);
  return { colour: (node) => KINDS[node.kind][0], legend };
}

function byDevice(nodes) {
  const devices = [...new Set(nodes.map((node) => node.device).filter(Boolean))].sort();
  const colour = ({ device }) => (device ? DEVICE_COLOURS[devices.indexOf(device) % DEVICE_COLOURS.length] : PLAIN);
  return { colour, legend: devices.map((device) => [colour({ device }), device]) };
}

function byAmount(nodes, key, label) {
  const most = nodes.reduce((largest, node) => Math.max(largest, node[key] || 0), 0);
  const shade = (value) => `hsl(219 85% ${100 - 30 * Math.sqrt(value / most)}%)`;
  return { colour: (node) => shade(node[key] || 0), legend: [most, most / 4, 0].map((value) => [shade(value), label(value)]) };
}

function byError(key) {
  const colour = (node) => (node[`${key}Text`] ? SNR_BANDS.find(([limit]) => (node[key] ?? worstOrBest(node, key)) <= limit)[1] : PLAIN);
  const legend = SNR_BANDS.map(([limit, shade], band) => [shade, limit < Infinity ? `SNR under ${limit} dB` : `over ${SNR_BANDS[band - 1][0]} dB`]);
  return { colour, legend: [...legend, [PLAIN, "not measured"]] };
}

// JSON has no infinity, so such a ratio comes as text alone.
const worstOrBest = (node, key) => (node[`${key}Text`] === "exact" ? Infinity : -Infinity);

function colourings(nodes) {
  const has = (key) => nodes.some((node) => node[key]);
  return [
    has("device") && ["device", byDevice(nodes)],
    ["kind", byKind(nodes)],
    has("ownText") && ["own error", byError("own")],
    has("ownText") && ["accumulated error", byError("accumulated")],
    has("macs") && ["MACs", byAmount(nodes, "macs", asQuantity)],
    has("bytes") && ["size", byAmount(nodes, "bytes", asSize)],
  ].filter(Boolean);
}
