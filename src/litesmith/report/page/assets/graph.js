// Draws a graph whose layout is given, and pans and zooms it.

class GraphView {
  constructor([width, height], onSelect) {
    Object.assign(this, { width, height, onSelect, canvas: $("#canvas"), scene: $("#scene"), x: 0, y: 0, scale: 1 });
    this.canvas.addEventListener("wheel", (event) => this.turnWheel(event), { passive: false });
    this.canvas.addEventListener("pointerdown", (event) => this.drag(event));
    $("#zoom-in").onclick = () => this.zoom(1.4);
    $("#zoom-out").onclick = () => this.zoom(1 / 1.4);
    $("#zoom-fit").onclick = () => this.fit();
  }

  show({ nodes, edges }) {
    this.nodes = nodes;
    this.edges = edges.map(([from, to, route]) => ({ from, to, element: this.drawEdge(nodes[from], nodes[to], route) }));
    const far = edges.filter(([, , route]) => !route);
    const [starts, ends] = [0, 1].map((side) => new Set(far.map((edge) => edge[side])));
    this.boxes = nodes.map((node, index) => this.drawNode(node, index, ends.has(index), starts.has(index)));
    this.scene.replaceChildren(svg("g", {}, this.edges.map((edge) => edge.element)), svg("g", {}, this.boxes));
    const first = nodes.reduce((top, node) => (node.y < top.y ? node : top));
    this.move(this.canvas.clientWidth / 2 - first.x, 44 - first.y, 1);
  }

  // An edge with no route is too long to draw all the time. Its ends get a dot, and it shows when one is selected.
  drawEdge(from, to, route) {
    if (route) return svg("path", { class: "edge", d: `M${route[0]}C${route.slice(1).join(" ")}` });
    const [a, b] = [from.x + this.width / 2, to.x + this.width / 2];
    const side = Math.max(a, b) + 120;
    return svg("path", { class: "edge far", d: `M${a},${from.y + 8}C${side},${from.y} ${side},${to.y} ${b},${to.y - 8}` });
  }

  drawNode(node, index, hasFarInput, hasFarOutput) {
    const [left, right] = [-this.width / 2, this.width / 2];
    const title = node.activation ? `${node.op} + ${node.activation}` : node.op;
    const shape = node.shape.length < 18 ? node.shape : "";
    const classes = ["node", node.inside && "inside", node.problem && "broken"].filter(Boolean).join(" ");
    return svg(
      "g", { class: classes, transform: `translate(${node.x} ${node.y})`, "data-index": index },
      svg("title", {}, node.name),
      svg("rect", { x: left, y: -this.height / 2, width: this.width, height: this.height, rx: 7 }),
      svg("text", { class: "op", x: left + 9, y: -4 }, title.length > 26 ? ending(node.op, 26) : title),
      svg("text", { x: left + 9, y: 12 }, ending(node.label, 33 - shape.length)),
      svg("text", { class: "shape", x: right - 8, y: 12 }, shape),
      hasFarInput && svg("circle", { cx: right, cy: -8, r: 3.5 }),
      hasFarOutput && svg("circle", { cx: right, cy: 8, r: 3.5 }),
    );
  }

  paint(colour) {
    this.boxes.forEach((box, index) => box.querySelector("rect").setAttribute("fill", colour(this.nodes[index])));
  }

  mark(matches) {
    this.scene.classList.toggle("searching", matches !== null);
    this.boxes.forEach((box, index) => box.classList.toggle("match", matches?.has(index) ?? false));
  }

  select(selected) {
    this.boxes.forEach((box, index) => box.classList.toggle("selected", index === selected));
    for (const { from, to, element } of this.edges) element.classList.toggle("lit", from === selected || to === selected);
  }

  centre(index, scale = Math.max(this.scale, 0.8)) {
    const { x, y } = this.nodes[index];
    this.move(this.canvas.clientWidth / 2 - x * scale, this.canvas.clientHeight / 2 - y * scale, scale);
  }

  fit() {
    const { x, y, width, height } = this.scene.getBBox();
    const { clientWidth, clientHeight } = this.canvas;
    const scale = Math.min(1, (clientWidth - 40) / width, (clientHeight - 40) / height);
    this.move(clientWidth / 2 - (x + width / 2) * scale, clientHeight / 2 - (y + height / 2) * scale, scale);
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const change = Math.min(4, Math.max(0.002, this.scale * factor)) / this.scale;
    this.move(x - (x - this.x) * change, y - (y - this.y) * change, this.scale * change);
  }

  move(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale });
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.scene.classList.toggle("distant", scale < 0.3);
  }

  // Models are tall, so the wheel scrolls. With Ctrl, which a pinch sets too, it zooms.
  turnWheel(event) {
    event.preventDefault();
    const { left, top } = this.canvas.getBoundingClientRect();
    const step = event.deltaMode ? 20 : 1;
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp((-event.deltaY * step) / 300), event.clientX - left, event.clientY - top);
    else this.move(this.x - event.deltaX * step, this.y - event.deltaY * step);
  }

  drag(start) {
    const [x, y] = [this.x, this.y];
    const done = new AbortController();
    const follow = (event) => this.move(x + event.clientX - start.clientX, y + event.clientY - start.clientY);
    const drop = (event) => {
      done.abort();
      const box = start.target.closest(".node");
      if (Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) < 4) this.onSelect(box && Number(box.dataset.index));
    };
    addEventListener("pointermove", follow, { signal: done.signal });
    addEventListener("pointerup", drop, { signal: done.signal });
  }
}
