// The drawing on the page: its elements, its legend, what is lit, and the keyboard's way through it.

const CROWDED_LINES = 30;
const ARROW_KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

class Canvas {
  /** `choose` is called with the node or the edge that the reader chose, or with null. */
  constructor(choose) {
    this.element = byId("canvas");
    this.viewport = new Viewport(this.element);
    this.choose = (target) => choose(this.items.get(target.closest(".node, .edge")) ?? null);
    this.element.addEventListener("click", ({ target }) => this.choose(target));
    this.element.addEventListener("keydown", (event) => this.press(event));
  }

  draw(part) {
    const { element } = this;
    const space = { width: element.clientWidth, height: element.clientHeight };
    const view = (this.view = arrange(part, { ...space, enough: 0.9 }));
    const hadFocus = element.matches(":focus-within");
    element.replaceChildren(...paint(view).map(fromShape));

    const nodes = new Map(part.nodes.map((node) => [node.index, node]));
    const lines = new Map(view.lines.map(({ edges }) => [edges[0].index, edges]));
    [this.items, this.elements] = [new Map(), new Map()];
    for (const shape of element.querySelectorAll(".node, .edge")) {
      const node = nodes.get(+shape.dataset.node);
      const items = node ? [node] : lines.get(+shape.dataset.edge);
      if (node) filled(shape, { role: "button", tabindex: -1, "aria-label": node.name }, []);
      else shape.prepend(svg("path.halo", { d: shape.children[1].getAttribute("d") }));
      this.items.set(shape, items[0]);
      for (const item of items) this.elements.set(item, shape);
    }
    if (hadFocus)
      (this.elements.get([...part.centres][0]) ?? element).focus({ preventScroll: true });

    const entry = ({ sample, width, meaning }) => {
      const size = { width: width + 2, height: 16, viewBox: `-1 -8 ${width + 2} 16` };
      return html(
        "li",
        svg("svg", { ...size, "aria-hidden": true }, sample.map(fromShape)),
        meaning,
      );
    };
    byId("legend").replaceChildren(...legendOf(part, view).map(entry));
    this.viewport.fit(view.bounds);
  }

  has = (item) => this.elements.has(item);

  /** The other edges that this one's line stands for. */
  sharingLineWith(edge) {
    const line = this.view.lines.find(({ edges }) => edges.includes(edge));
    return (line?.edges ?? []).filter((other) => other !== edge);
  }

  /** Mark a node or an edge, and with `dim` fade all that does not touch it. */
  highlight(selected, { dim }) {
    const edges = (selected?.edges ?? [selected]).filter(this.has);
    const near = [selected, ...edges.flatMap((edge) => [edge, edge.source, edge.target])];
    const lit = new Set(near.map((item) => this.elements.get(item)));
    const crowded = this.view.lines.length > CROWDED_LINES;
    const dimming = dim && this.has(selected) && (crowded || !selected.source);
    for (const shape of this.items.keys()) {
      shape.classList.toggle("selected", shape === this.elements.get(selected));
      shape.classList.toggle("dimmed", dimming && !lit.has(shape));
    }
    const box = this.view.boxes.get(selected?.target ?? selected);
    if (box) this.viewport.reveal(box);
  }

  /** Move the keyboard's focus to the nearest node in a direction. */
  step(from, [right, down]) {
    const { boxes } = this.view;
    if (boxes.size === 0) return;
    const origin = boxes.get(from) ?? this.viewport;
    const cost = (node) => {
      const [dx, dy] = [boxes.get(node).x - origin.x, boxes.get(node).y - origin.y];
      if (!from) return Math.hypot(dx, dy);
      const ahead = dx * right + dy * down;
      return ahead > 1 ? ahead + 2 * Math.abs(dx * down + dy * right) : Infinity;
    };
    const next = [...boxes.keys()].reduce((best, node) => (cost(node) < cost(best) ? node : best));
    if (cost(next) === Infinity) return;
    this.elements.get(next).focus({ preventScroll: true });
    this.viewport.reveal(boxes.get(next));
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const way = ARROW_KEYS[event.key];
    if (way && event.shiftKey) this.viewport.pan(60 * way[0], 60 * way[1]);
    else if (way) this.step(this.items.get(event.target), way);
    else if (event.key === "Enter" || event.key === " ") this.choose(event.target);
    else if (event.key === "+" || event.key === "=") this.viewport.zoom(1.3);
    else if (event.key === "-") this.viewport.zoom(1 / 1.3);
    else if (event.key === "0") this.viewport.fit();
    else return;
    event.preventDefault();
  }
}
