// The page's state, and what each control does to it.

const data = JSON.parse($("#data").textContent);
const plotPanels = [...document.querySelectorAll(".plots")];
const state = { shown: 0, selected: null, matches: null, order: { key: "index", sign: 1 } };
const view = new GraphView(data.nodeSize, select);
const graph = () => data.graphs[state.shown];

function showFunction(index) {
  state.shown = index;
  plotPanels.forEach((panel, other) => (panel.hidden = other !== index));
  view.show(graph());
  $("#colour").replaceChildren(...colourings(graph().nodes).map(([name]) => html("option", {}, name)));
  paint();
  select(null);
  search();
}

function paint() {
  const [, { colour, legend }] = colourings(graph().nodes)[$("#colour").selectedIndex];
  view.paint(colour);
  $("#legend").replaceChildren(...legend.map(([shade, label]) => html("div", {}, html("i", { style: `background: ${shade}` }), label)));
}

function select(index) {
  state.selected = index;
  view.select(index);
  markPlots(plotPanels[state.shown], index, graph().nodes.length, data.plotSpan);
  const content = index === null ? highlightsOf(graph(), visit) : detailsOf(index, graph(), visit);
  $("#details").replaceChildren(...content.flat().filter(Boolean));
  markRow();
}

function visit(index) {
  select(index);
  view.centre(index);
}

function markRow() {
  $("#table .selected")?.classList.remove("selected");
  $(`#table [data-index="${state.selected}"]`)?.classList.add("selected");
}

// A node that was fused away is found in the node that took it in.
function search() {
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const textOf = (node) => [node.op, node.name, node.activation, node.device, ...(node.origins ?? []).flat()].join(" ").toLowerCase();
  const found = [...graph().nodes.keys()].filter((index) => words.every((word) => textOf(graph().nodes[index]).includes(word)));
  state.matches = words.length ? new Set(found) : null;
  view.mark(state.matches);
  $("#found").textContent = words.length ? `${found.length || "no"} match${found.length === 1 ? "" : "es"}` : "";
  if (state.matches?.size) view.centre(found[0]);
  showTable();
}

function visitMatch(step) {
  const found = [...(state.matches ?? [])];
  if (!found.length) return;
  const position = (found.indexOf(state.selected) + step + found.length) % found.length;
  visit(found[position]);
  $("#found").textContent = `${position + 1} of ${found.length}`;
}

function sortBy(key) {
  const first = key === "macs" || key === "bytes" ? -1 : 1;
  state.order = { key, sign: key === state.order.key ? -state.order.sign : first };
  showTable();
}

function showTable() {
  if ($("#table").hidden) return;
  $("#table").replaceChildren(tableOf(graph().nodes, state.matches, state.order, { sortBy, visit }));
  markRow();
}

function showView(name) {
  for (const button of $("#views").children) {
    button.setAttribute("aria-pressed", button.dataset.view === name);
    $(`#${button.dataset.view}`).hidden = button.dataset.view !== name;
  }
  showTable();
  if (state.selected !== null) view.centre(state.selected);
}

$("#function").append(...data.graphs.map(({ name }) => html("option", {}, name)));
$("#function").hidden = data.graphs.length < 2;
$("#function").onchange = (event) => showFunction(event.target.selectedIndex);
$("#colour").onchange = paint;
$("#search").oninput = search;
$("#search").onkeydown = (event) => {
  if (event.key === "Enter") visitMatch(event.shiftKey ? -1 : 1);
};
for (const button of $("#views").children) button.onclick = () => showView(button.dataset.view);
for (const button of document.querySelectorAll("[data-search]")) {
  button.onclick = () => {
    $("#search").value = button.dataset.search;
    search();
    visitMatch(1);
  };
}
addEventListener("keydown", (event) => {
  if (event.key === "Escape") select(null);
  if (event.key === "/" && event.target !== $("#search")) {
    event.preventDefault();
    $("#search").select();
  }
});
plotPanels.forEach((panel, index) => connectPlots(panel, data.graphs[index].nodes, data.plotSpan, visit));
showFunction(0);
