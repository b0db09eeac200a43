// What the panel says about a fitted pathway, its genes and its edges. A ranking has many.

const pathways = await pageData();
const explorer = new Explorer({ start: describeStart, node: describeGene, edge: describeEdge });
openPathway(0);

function openPathway(place) {
  const graph = pathways[place];
  explorer.open(graph.ranked ? graph : linked(graph));
  if (!graph.title) return;
  byId("opened").textContent = graph.title;
  byId("opened-findings").textContent = graph.findings.join(" ");
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("#ranking tbody tr")?.querySelector("[data-pathway]");
  if (!button) return;
  openPathway(+button.dataset.pathway);
  byId("pathway").scrollIntoView({ block: "start" });
  byId("opened").focus({ preventScroll: true });
});

function estimate([effect, lower, upper], meaning) {
  const zero = lower < 0 && upper > 0 ? ", which includes zero" : "";
  const interval = html("small", `95% interval ${signed(lower)} to ${signed(upper)}${zero}`);
  return paragraph(html("b", signed(effect)), ` in ${explorer.graph.scale} ${meaning}`, interval);
}

function describeStart() {
  const { nodes, scale } = explorer.graph;
  const size = (node) => Math.abs(node.effect[0]);
  const genes = nodes.filter((node) => node.effect).sort((a, b) => size(b) - size(a));
  const entry = (node) => {
    const [estimated, lower, upper] = node.effect.map(signed);
    return [node, node.name, `${estimated} (${lower} to ${upper})`];
  };
  return [
    html("h3", "Explore"),
    paragraph(
      `Colour shows the change in ${scale} when a gene is one standard deviation higher. `,
      "Each estimate below has its 95% interval.",
    ),
    explorer.list("Measured genes", genes.map(entry)),
  ];
}

function describeGene(node) {
  const entry = (edge) => [edge, edgeName(edge), ""];
  const list = (title, wanted) => explorer.list(title, node.edges.filter(wanted).map(entry));
  const role = node.response
    ? "The outcome"
    : (node.role ?? "Not measured. It only ties the estimates of its neighbours together.");
  return [
    html("h3", node.name),
    html("p.muted.role", role),
    node.effect && [subheading("Effect"), estimate(node.effect, "per standard deviation")],
    list("Upstream", (edge) => edge.head !== "none" && edge.target === node),
    list("Downstream", (edge) => edge.head !== "none" && edge.source === node),
    list("Common cause", (edge) => edge.head === "none"),
  ];
}

function describeEdge(edge) {
  const stated = { arrow: "Activation", bar: "Inhibition" }[edge.head];
  const kind =
    edge.head === "none"
      ? "An edge with no one direction"
      : edge.signed
        ? stated
        : "An edge whose sign is not stated, taken as activation";
  const weight = edge.weight === 1 ? "" : `, of weight ${edge.weight}`;
  return [
    explorer.edgeHeading(edge),
    html("p.muted", edge.target.response ? "Points at the outcome" : `${kind}${weight}`),
    subheading("Interaction"),
    edge.effect
      ? estimate(edge.effect, "per unit of the product of the two standardised genes")
      : paragraph("The model has no interaction term for this edge."),
  ];
}
