// Text from the model only ever enters the page here, as text nodes.

const $ = (selector) => document.querySelector(selector);

function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else made.setAttribute(name, value);
  }
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => filled(document.createElementNS($("#canvas").namespaceURI, tag), attributes, children);

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${Number(value.toPrecision(value < 1000 ? 3 : 4))} ${units[unit]}`.trim();
}

const asQuantity = (value) => scaled(value, 1000, ["", "k", "M", "G", "T"]);
const asSize = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB"]);
const asRange = (node) => ("high" in node && "low" in node ? `${Number(node.low.toPrecision(3))} to ${Number(node.high.toPrecision(3))}` : "");
const ending = (text, length) => (text.length > length ? `…${text.slice(1 - length)}` : text);

// What is known of a layer: the key to sort by, its label, and how it reads.
const FIGURES = [
  ["macs", "MACs", (node) => (node.macs ? asQuantity(node.macs) : "")],
  ["bytes", "Size", (node) => (node.bytes ? asSize(node.bytes) : "")],
  ["own", "Own SNR", (node) => node.ownText],
  ["accumulated", "Accumulated SNR", (node) => node.accumulatedText],
  ["high", "Range", asRange],
  ["device", "Device", (node) => node.device],
];
