// What the panel says about a learned network, its genes and its edges.

const graph = linked(await pageData());
const explorer = new Explorer({ start: describeStart, node: describeGene, edge: describeEdge });
explorer.open(graph);

function describeStart() {
  const fans = grouped(explorer.shown.filter(isDirected), (edge) => edge.source);
  const hubs = fans.sort((a, b) => b.length - a.length);
  const entry = (fan) => [fan[0].source, fan[0].source.name, plural(fan.length, "target")];
  return [
    html("h3", "Explore"),
    paragraph("Select an edge to see its evidence, or a gene to see what perturbing it did."),
    explorer.list("Regulators", hubs.map(entry)),
  ];
}

function describeGuides({ guides = [] }) {
  const row = (cells) => html("tr", ...cells.map((text) => html("td", text)));
  return guides.length > 0 && [subheading("Guides"), html("table", guides.map(row))];
}

/** A link to each program or group that a node is part of. */
function describeMemberships({ memberships = [] }) {
  const link = (id, text) => html("a.name", { href: `#${id}` }, text);
  return memberships.map(([id, name, role]) => paragraph(link(id, name), `: ${role}.`));
}

function describeGene(node) {
  const shown = node.edges.filter(explorer.isShown);
  const hidden = node.edges.filter((edge) => !explorer.isShown(edge));
  const list = (title, wanted) => explorer.edgeList(title, shown.filter(wanted));
  const [measured, perturbed] = [!node.dashed, Boolean(node.tried)];
  return [
    html("h3", node.name),
    aside(measured ? "Measured" : "Not measured", perturbed ? "; perturbed" : "; never perturbed"),
    describeMemberships(node),
    shown.length === 0 &&
      paragraph("It has no edge", explorer.limits.length > 0 && " that passes the filters", "."),
    list("Regulated by", (edge) => isDirected(edge) && edge.target === node),
    caveat(node.rivals),
    describePerturbation(node),
    list("Regulates", (edge) => isDirected(edge) && edge.source === node),
    describeSets("Its targets are", node.sets),
    list("Feedback", (edge) => edge.head === "both"),
    list("Direction unknown", (edge) => edge.head === "none"),
    node.own?.length > 0 && subheading("Did its own level change?"),
    observedPlot([[null, node.own ?? [], "experiment"]]),
    describeGuides(node),
    describeMovers(node),
    explorer.edgeList("Not drawn at these settings", hidden),
  ];
}

function chanceBar(text, value) {
  const bar = svg("rect", { width: `${100 * value}%`, height: "100%" });
  return html(
    "div.chance",
    html("span", text),
    svg("svg", { "aria-hidden": true }, bar),
    html("b", chance(value)),
  );
}

function describeEdge(edge) {
  const { source, target } = edge;
  const [a, b] = [source.name, target.name];
  const together = edge.together.map((pair) => [
    `Both under ${graph.experiments[pair[0][0]].label}`,
    pair,
    "gene",
  ]);
  const bothWays = edge.reverse >= 0.01 || !isDirected(edge);
  return [
    explorer.edgeHeading(edge),
    !edge.reported && aside("Too uncertain to be part of the reported network."),
    edge.remarks.map(caveat),
    subheading(graph.measure),
    bothWays && chanceBar("Either direction", edge.adjacency),
    chanceBar(`${a} → ${b}`, edge.forward),
    bothWays && chanceBar(`${b} → ${a}`, edge.reverse),
    edge.forward + edge.reverse > edge.adjacency + 0.05 &&
      aside("Both edges can be there at once, as feedback."),
    subheading("Evidence"),
    paragraph(explainSupport(edge)),
    observedPlot([
      [`${b} when ${a} is perturbed`, edge.responses, "experiment"],
      ...together,
      [`${a} when ${b} is perturbed`, edge.reverse_responses, "experiment"],
    ]),
    [source, target].map((node) => !node.tried && aside(`${node.name} was not perturbed.`)),
    describeEffect(edge),
    subheading("Direction"),
    paragraph(explainDirection(edge)),
  ];
}

function describeEffect({ source, target, effect: [effect, lower, upper] }) {
  if (effect === null) return null;
  const step = source.dashed
    ? `one unit of ${source.name}, which was not measured, so its unit is what its perturbation did`
    : `one ${source.unit} of ${source.name}`;
  const scale = { "log unit": " log units", doubling: " log2 units" }[target.unit] ?? "";
  return [
    subheading("Estimated strength"),
    paragraph(
      html("b", signed(effect)),
      `${scale} in ${target.name}, for ${step}.`,
      lower !== null && html("small", `90% interval ${signed(lower)} to ${signed(upper)}`),
      lower < 0 && upper > 0 && html("small", "The sign is uncertain."),
    ),
  ];
}

function explainSupport({ source, target, support, replicated }) {
  const [a, b] = [source.name, target.name];
  const rests = {
    experiment: `Perturbing ${a} moved ${b}, with this sign.`,
    indirect: source.tried
      ? `The experiments taken together call for it, but that on ${a} alone does not clearly show it.`
      : `Other perturbations moved ${a} and ${b} together. No experiment on ${a} shows it.`,
    covariation: `${a} and ${b} vary together within conditions. No experiment on ${a} shows it.`,
    knowledge: "It was supplied as prior knowledge.",
    unrecorded: "The saved network does not say what it rests on.",
  }[support];
  return replicated === null ? rests : `${rests} ${graph.replication[+replicated]}`;
}

function explainDirection(edge) {
  const [a, b] = [edge.source.name, edge.target.name];
  if (edge.head === "both") {
    return `Feedback: ${a} and ${b} each respond when the other is perturbed. This model has no loops, so it holds only one of the two edges.`;
  }
  if (edge.feedback) return `Feedback: the edge from ${b} to ${a} is in the network too.`;
  if (!edge.reported) return "Not judged, because the edge itself is uncertain.";
  const loop = graph.model === "dag" ? "close a loop, which this model forbids, or " : "";
  return {
    experiment: "Fixed by experiment: a perturbation travels along an edge, never against it.",
    collider: `Fixed by a shared target. ${b} has another regulator that has no edge with ${a}, and the three vary together as they do only if both point at ${b}. No experiment tests it directly.`,
    propagated: `Fixed by the edges around it. The reverse would ${loop}give ${a} two regulators that do not vary as such. No experiment tests it directly.`,
    knowledge: "Fixed by the prior knowledge that was supplied, not by these data.",
    unknown: `Unknown: the data do not settle it. Perturbing ${a} or ${b} alone would test it.`,
  }[edge.direction];
}
