// The panel of details, the table of layers and the plots. `visit(index)` goes to a node.

const section = (title, items, content) => (items.length ? [html("h2", {}, title), content] : []);
const pairs = (title, rows) => section(title, rows, html("dl", {}, rows.flatMap(([key, value]) => [html("dt", {}, key), html("dd", {}, value)])));
const lines = (title, rows) => section(title, rows, html("ul", { class: "lines" }, rows.map((row) => html("li", {}, row))));

function detailsOf(index, { nodes, edges }, visit) {
  const node = nodes[index];
  const link = (other) => html("button", { class: "link", click: () => visit(other) }, `${nodes[other].op} ${ending(nodes[other].label, 34 - nodes[other].op.length)}`);
  const figures = FIGURES.map(([, label, read]) => [label, read(node)]).concat([["Inside", node.inside]]);
  const origins = (node.origins ?? []).map(([name, op]) => [op && html("span", {}, op), html("code", { title: name }, ending(name, 40))]);
  return [
    html("h3", {}, node.op),
    html("p", {}, node.name),
    node.problem && html("div", { class: "problem" }, node.problem),
    pairs("Figures", figures.filter(([, value]) => value)),
    lines(origins.length > 1 ? `Fused from ${origins.length} nodes` : "Made from", origins),
    lines("Inputs", node.inputs.map(([type, content, maker]) => [maker === null ? html("span", {}, content) : link(maker), html("code", {}, type)])),
    lines("Outputs", node.outputs.map(([type]) => html("code", {}, type))),
    lines("Read by", edges.filter(([from]) => from === index).map(([, to]) => link(to))),
    pairs("Attributes", node.attributes ?? []),
    lines("Source", (node.source ?? []).map((frame) => html("code", {}, frame))),
  ];
}

// With nothing selected, the panel lists the layers that matter most.
function highlightsOf({ nodes }, visit) {
  function ranking(title, key, sign) {
    const read = FIGURES.find(([name]) => name === key)[2];
    const top = [...nodes.keys()].filter((index) => nodes[index][key]).sort((a, b) => sign * (nodes[a][key] - nodes[b][key])).slice(0, 6);
    const share = (node) => (sign < 0 ? (100 * node[key]) / nodes[top[0]][key] : 0);
    const item = (index, node = nodes[index]) => html("li", {}, html(
      "button", { click: () => visit(index), title: node.name, style: `--share: ${share(node)}%` },
      html("span", {}, ending(node.label || node.op, 31)), html("span", {}, read(node)),
    ));
    return section(title, top, html("ul", { class: "counts" }, top.map((index) => item(index))));
  }
  return [
    ranking("Largest errors of their own", "own", 1),
    ranking("Most arithmetic", "macs", -1),
    ranking("Largest weights", "bytes", -1),
    html("h2", {}, "Getting around"),
    html("p", {}, "Click a node for its details and for what was fused into it. Drag or scroll to move; hold Ctrl and scroll to zoom."),
  ];
}

function tableOf(nodes, shown, order, { sortBy, visit }) {
  const figures = FIGURES.filter(([, , read]) => nodes.some(read));
  const columns = [["index", "#", (node) => node.index], ["op", "Op", (node) => node.op], ["name", "Name", (node) => node.label], ["shape", "Shape", (node) => node.shape], ...figures];
  const style = (key) => (key === "name" ? "name" : ["op", "shape", "device"].includes(key) ? "" : "number");
  const rank = (a, b) => (a === b ? 0 : a === undefined ? 1 : b === undefined ? -1 : order.sign * (a < b ? -1 : 1));
  const rows = nodes.map((node, index) => ({ ...node, index })).filter(({ index }) => shown?.has(index) ?? true);
  const heading = ([key, label]) => html(
    "th", { class: style(key), click: () => sortBy(key), "aria-sort": key !== order.key ? "none" : order.sign > 0 ? "ascending" : "descending" }, label,
  );
  const row = (node) => html(
    "tr", { "data-index": node.index, click: () => visit(node.index) },
    columns.map(([key, , read]) => html("td", { class: style(key) }, html("bdi", {}, read(node)))),
  );
  return html("table", {}, html("thead", {}, html("tr", {}, columns.map(heading))), html("tbody", {}, rows.sort((a, b) => rank(a[order.key], b[order.key])).map(row)));
}

function connectPlots(panel, nodes, [left, right], visit) {
  const tabs = [...panel.querySelectorAll("button")];
  const figures = [...panel.querySelectorAll("figure")];
  figures.forEach((figure, shown) => {
    tabs[shown].onclick = () => figures.forEach((other, index) => {
      other.hidden = index !== shown;
      tabs[index].setAttribute("aria-pressed", index === shown);
    });
    const [key, , read] = FIGURES.find(([name]) => name === figure.dataset.key);
    const plotted = [...nodes.keys()].filter((index) => nodes[index][key]);
    const nearest = (event) => {
      const box = figure.getBoundingClientRect();
      const at = (((event.clientX - box.left) / box.width - left) / (right - left)) * nodes.length - 0.5;
      return plotted.reduce((best, index) => (Math.abs(index - at) < Math.abs(best - at) ? index : best));
    };
    figure.onclick = (event) => visit(nearest(event));
    figure.onpointermove = (event) => {
      const node = nodes[nearest(event)];
      panel.querySelector(".readout").textContent = `${read(node)} · ${node.op} ${ending(node.label, 60)}`;
    };
  });
}

function markPlots(panel, index, count, [left, right]) {
  for (const marker of panel.querySelectorAll(".marker")) {
    marker.hidden = index === null;
    marker.style.left = `${100 * (left + ((right - left) * (index + 0.5)) / count)}%`;
  }
}
