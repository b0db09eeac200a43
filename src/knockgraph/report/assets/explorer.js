// The interactive drawing: what is in view, what is selected, and the controls that change them.

const REPORTED = 0.5;
const MOST_NEIGHBOURS = 20;
const SMALLEST_LEGIBLE_SCALE = 0.6;

class Explorer {
  /** `describe` has `start()`, `node(node)` and `edge(edge)`, which give the panel's content. */
  constructor(describe) {
    this.describe = describe;
    this.canvas = new Canvas((item) => this.show(item));
    this.listen();
  }

  /** Start on a graph's overview, which is all of it if it is small. */
  open(graph) {
    this.graph = graph;
    this.named = new Map(graph.nodes.map((node) => [node.name.toLowerCase(), node]));
    for (const node of graph.nodes) this.named.set(node.name, node);
    byId("names").replaceChildren(
      ...graph.nodes.map(({ name }) => html("option", { value: name })),
    );
    byId("search").value = "";
    this.readFilters();
    this.setView({ mode: "overview" });
    this.show(null);
  }

  /** Which edges the controls let through, and the `limits` that they set, in words. */
  readFilters() {
    const threshold = byId("threshold")?.valueAsNumber ?? REPORTED;
    const boxes = [...document.getElementsByName("support")];
    const [supports, unwanted] = [true, false].map((checked) =>
      boxes.filter((box) => box.checked === checked).map((box) => box.value),
    );
    const replicated = byId("replicated")?.checked;
    const likely = ({ reported, probability }) =>
      reported
        ? threshold <= REPORTED || probability >= threshold
        : threshold < REPORTED && probability >= threshold;
    this.isShown = (edge) =>
      !edge.support ||
      (likely(edge) && !unwanted.includes(edge.support) && (!replicated || edge.replicated));
    this.shown = this.graph.ranked.filter(this.isShown);
    this.limits = [
      threshold !== REPORTED && `${this.graph.measure} ≥ ${threshold}`,
      unwanted.length > 0 && `support from ${supports.join(" or ") || "nothing"}`,
      replicated && "replication",
    ].filter(Boolean);
    byId("view-whole").disabled = this.shown.length > MOST_WHOLE_EDGES;
  }

  /** Draw a view, as `partOf` takes it. The box of genes keeps its text only for its own view. */
  setView(view) {
    const partFor = (wanted) =>
      partOf(this.graph, { ...wanted, limits: this.limits }, this.isShown);
    const part = partFor(view);
    Object.assign(this, { view, part });
    if (!view.listed) byId("chosen").value = "";
    this.canvas.draw(part);
    for (const mode of ["whole", "overview", "around"]) {
      byId(`view-${mode}`).setAttribute("aria-pressed", mode === part.mode && !view.listed);
    }
    byId("status").textContent = part.caption;
    const all = view.most ? partFor({ ...view, most: undefined, further: false }).nodes : [];
    byId("expand").hidden = all.every((node) => part.beyond.has(node));
  }

  centreOn(...nodes) {
    const genes = nodes.map((node) => node.name);
    const most = MOST_NEIGHBOURS / nodes.length;
    this.setView({ mode: "around", genes, steps: 1, most, further: nodes.length === 1 });
  }

  /** Draw the genes that were typed or pasted. A name may itself hold spaces. */
  drawListed() {
    const lookUp = (name) => this.named.get(name) ?? this.named.get(name.toLowerCase());
    const names = byId("chosen")
      .value.split(/[,;]/)
      .flatMap((part) => (lookUp(part.trim()) ? part.trim() : part.split(/\s+/)))
      .filter(Boolean);
    const genes = names.flatMap((name) => lookUp(name)?.name ?? []);
    const around = byId("neighbours").checked && { steps: 1, most: MOST_NEIGHBOURS };
    const listed = { mode: "around", genes, steps: 0, listed: true, ...around };
    this.setView(names.length > 0 ? listed : { mode: "overview" });
    this.show(null);
    const missing = names.filter((name) => !lookUp(name));
    if (missing.length > 0) this.tell(`Not in the network: ${missing.join(", ")}.`);
  }

  /** A message beside the controls, until the next thing is shown. */
  tell(text) {
    byId("message").textContent = text;
    if (text) byId("message").scrollIntoView({ block: "nearest" });
  }

  /** Select a node, an edge or nothing, and change the view if it would otherwise not be seen. */
  show(item, { remember = true, inFull = false } = {}) {
    if (!item) this.trail = [];
    else if (remember && item !== this.selected) this.trail.push(this.selected);
    this.selected = item;
    this.tell("");
    const { canvas, part, view } = this;
    if (item?.edges) {
      const hard = part.beyond.get(item) > 0 || canvas.viewport.scale < SMALLEST_LEGIBLE_SCALE;
      const following = view.mode === "around" && !view.listed;
      const isCentre = following && view.genes.length === 1 && part.centres.has(item);
      if (!isCentre && (following || !canvas.has(item) || (inFull && hard))) this.centreOn(item);
    } else if (item && !(canvas.has(item.source) && canvas.has(item.target))) {
      this.centreOn(item.source, item.target);
    }
    this.refresh();
  }

  /** Bring the highlights and the panel up to what is selected. */
  refresh() {
    const { selected, describe, trail, part } = this;
    this.canvas.highlight(selected, {
      dim: !(part.centres.size === 1 && part.centres.has(selected)),
    });
    const panel = byId("panel");
    const hadFocus = panel.matches(":focus-within");
    const back = () => this.show(trail.pop(), { remember: false });
    const content = describe[!selected ? "start" : selected.edges ? "node" : "edge"](selected);
    const rest = this.edgeList("On the same line", this.canvas.sharingLineWith(selected));
    const button = selected && html("button.back", { click: back }, "‹ Back");
    panel.replaceChildren(html("div", button, content, rest));
    panel.scrollTop = 0;
    if (hadFocus) panel.focus({ preventScroll: true });
  }

  /** A titled list for the panel, of [node or edge, text, remark]. */
  list(title, entries) {
    const entry = ([item, text, remark]) => {
      const parts = [html("span", text), html("small", remark)];
      const click = () => this.show(item, { inFull: true });
      return html("li", html("button", { click }, parts));
    };
    const heading = subheading(title, " ", html("small", withCommas(entries.length)));
    return entries.length > 0 && [heading, html("ul", { "aria-label": title }, entries.map(entry))];
  }

  edgeList(title, edges) {
    const entry = (edge) => [edge, edgeName(edge), edge.probability && chance(edge.probability)];
    return this.list(title, edges.map(entry));
  }

  /** A name that leads to its node, if it has one. */
  link(name) {
    const node = this.named.get(name);
    const click = () => this.show(node, { inFull: true });
    return node ? html("button.name", { click }, name) : name;
  }

  edgeHeading({ source, head, target }) {
    return html("h3", this.link(source.name), ` ${EDGE_SYMBOLS[head]} `, this.link(target.name));
  }

  /** Select the name that was typed. While typing goes on, only an unambiguous match counts. */
  find(typed, { finished }) {
    const wanted = typed.trim().toLowerCase();
    if (!wanted) return this.show(null);
    const matches = this.graph.nodes.filter(({ name }) => name.toLowerCase().includes(wanted));
    const sure =
      this.named.get(typed) ?? this.named.get(wanted) ?? (matches.length === 1 ? matches[0] : null);
    const likeliest = matches.find(({ name }) => name.toLowerCase().startsWith(wanted));
    if (matches.length === 0) {
      this.show(null);
      this.tell(`No name contains “${typed.trim()}”.`);
    } else if (sure || finished) {
      this.show(sure ?? likeliest ?? matches[0], { inFull: true });
      this.scrollTo();
    } else this.tell("");
  }

  scrollTo = () => byId("search").scrollIntoView({ block: "start" });

  refilter() {
    byId("threshold-value").value = byId("threshold").valueAsNumber.toFixed(2);
    this.readFilters();
    this.changeView(this.view);
  }

  changeView(view) {
    this.setView(view);
    this.refresh();
  }

  /** The part in view, laid out again for paper. */
  save() {
    if (!byId("width").reportValidity()) return;
    const figure = figureOf(this.part, { width: byId("width").valueAsNumber });
    const text = new XMLSerializer().serializeToString(fromShape(figure.svg));
    const file = new Blob([text], { type: "image/svg+xml" });
    html("a", { href: URL.createObjectURL(file), download: "figure.svg" }).click();
    this.tell(figure.warning);
  }

  busiest() {
    const degree = (node) => node.edges.filter(this.isShown).length;
    return this.graph.nodes.reduce((best, node) => (degree(node) > degree(best) ? node : best));
  }

  listen() {
    const on = (id, event, listener) => byId(id)?.addEventListener(event, listener);
    const { viewport } = this.canvas;
    on("explorer", "keydown", (event) => event.key === "Escape" && this.show(null));
    on("search", "input", ({ target }) => this.find(target.value, { finished: false }));
    on("search", "keydown", ({ key, target }) => {
      if (key === "Enter") this.find(target.value, { finished: true });
    });
    on("chosen", "input", () => this.drawListed());
    on("neighbours", "change", () => byId("chosen").value && this.drawListed());
    on("threshold", "input", () => this.refilter());
    on("filters", "change", () => this.refilter());
    on("zoom-in", "click", () => viewport.zoom(1.3));
    on("zoom-out", "click", () => viewport.zoom(1 / 1.3));
    on("zoom-fit", "click", () => viewport.fit());
    on("save", "click", () => this.save());
    on("expand", "click", () => this.changeView({ ...this.view, most: undefined }));
    on("view-whole", "click", () => this.changeView({ mode: "whole" }));
    on("view-overview", "click", () => this.changeView({ mode: "overview" }));
    on("view-around", "click", () => {
      this.centreOn(this.selected?.source ?? this.selected ?? this.busiest());
      this.refresh();
    });
    document.addEventListener("click", ({ target }) => {
      const { gene, edge } = target.closest(".name")?.dataset ?? {};
      const item = this.named.get(gene) ?? this.graph.edges[edge];
      if (!item) return;
      this.show(item, { inFull: true });
      this.scrollTo();
      byId("panel").focus({ preventScroll: true });
    });
  }
}
