// The panel's plots of changes with their intervals.

const FIRST_ROWS = 10;

/**
 * Groups of [title, rows] on one axis. A row has a `label`, and an `estimate` of [change, lower,
 * upper]. The plot is marked with its `basis`: "observed" or "predicted".
 */
function intervalPlot(groups, basis, caption) {
  const all = groups.flatMap(([, rows]) => rows);
  if (all.length === 0) return null;
  const sizes = all.flatMap((row) => row.estimate);
  const longest = largest(sizes.map(Math.abs)) || 1;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const limit = decade * [1, 1.5, 2, 3, 4, 6, 8, 10].find((step) => step * decade >= longest);
  const at = (value) => `${50 + (46 * value) / limit}%`;

  function plotted({ subject, label, remark, estimate: [change, lower, upper] }) {
    const words = `${subject}: ${signed(change)}, interval ${signed(lower)} to ${signed(upper)}`;
    const tone = lower > 0 ? "up" : upper < 0 ? "down" : "flat";
    return html(
      "div.response",
      { title: words },
      html("span", label, remark && html("small", remark)),
      svg(
        "svg",
        { class: tone, role: "img", "aria-label": words },
        svg("line.zero", { x1: "50%", x2: "50%", y2: "100%" }),
        lower !== null && svg("line", { x1: at(lower), x2: at(upper), y1: "50%", y2: "50%" }),
        svg("circle", { cx: at(change), cy: "50%", r: 3.5 }),
      ),
      html("b", signed(change)),
    );
  }

  const titled = ([title, rows]) =>
    rows.length > 0 && [title && html("h5", title), rows.map(plotted)];
  const tick = (value) => svg("text", { x: at(value), y: 13 }, signed(value).replace(/\.0$/, ""));
  const axis = svg("svg.axis", [-limit, 0, limit].map(tick));
  return html(
    "figure",
    { class: basis },
    groups.map(titled),
    html("div.axis-row", html("span"), axis),
    html("figcaption", caption),
  );
}

/** A measured change, labelled by its "gene" or by its "experiment". */
function observation([row, gene, ...estimate], by) {
  const { label, rows } = graph.experiments[row];
  return {
    subject: `${gene} under ${label}`,
    label: by === "gene" ? explorer.link(gene) : label,
    remark: by === "experiment" && rows > 0 && `n = ${withCommas(rows)}`,
    estimate,
  };
}

/** Groups of [title, measured changes, what to label them by]. */
function observedPlot(groups, remark = "") {
  const rows = groups.map(([title, changes, by]) => [
    title,
    changes.map((c) => observation(c, by)),
  ]);
  return intervalPlot(rows, "observed", `Observed ${graph.unit}, with 95% intervals. ${remark}`);
}

const clearestOf = (listed, count) =>
  listed.length < count ? `The page holds the ${withCommas(listed.length)} clearest.` : "";

/** The changes that were called in one experiment. */
function describeExperiment(row) {
  const { label, count: moved, changes, sets, mix } = graph.experiments[row];
  const found = moved > 0 ? plural(moved, `other ${graph.noun}`) : `no other ${graph.noun}`;
  const [first, rest] = [changes.slice(0, FIRST_ROWS), changes.slice(FIRST_ROWS)];
  const later = observedPlot([[null, rest, "gene"]], clearestOf(changes, moved));
  return html(
    "div.experiment",
    paragraph(html("span.tag.firm", "Observed"), ` ${label} changed ${found}.`),
    mix && caveat(`It changes the mix of cell states (${mix}), which alone moves many genes.`),
    describeSets("The response is", sets),
    observedPlot([[null, first, "gene"]], later ? "" : clearestOf(changes, moved)),
    later && html("details", html("summary", `${withCommas(rest.length)} more`), later),
  );
}

const describeSets = (subject, sets) =>
  sets?.length > 0 && aside(`${subject} enriched for: ${sets.join("; ")}.`);

/** What perturbing a node did. If nobody tried: what the network predicts, if it can tell. */
function describePerturbation({ name, tried, prediction, edges }) {
  if (tried) {
    const more = tried.count - tried.rows.length;
    return [
      subheading("What perturbing it did"),
      tried.rows.map(describeExperiment),
      more > 0 && aside(`It is a target in ${plural(more, "more experiment")}.`),
    ];
  }
  const heading = subheading("What perturbing it would do");
  if (graph.model === "screen") {
    const acts = edges.some((edge) => edge.reported && edge.source.name === name);
    const untested = acts && " No experiment on it tests the edges that leave it.";
    return [
      heading,
      paragraph(`The screen cannot tell, because ${name} was not perturbed.`, untested),
    ];
  }
  if (!prediction) {
    const command = html("code", "knockgraph predict");
    return [heading, aside("This page holds no prediction for it. ", command, " gives one.")];
  }
  if (prediction.refusal) return [heading, aside(prediction.refusal)];
  const rows = prediction.changes.map(([gene, ...estimate]) => ({
    subject: gene,
    label: explorer.link(gene),
    estimate,
  }));
  const finding =
    rows.length > 0
      ? " The network's answer for a knock-down, which nobody has tested."
      : " The network probably leads from it to nothing else.";
  return [
    heading,
    paragraph(html("span.tag.alert", "Predicted"), finding),
    intervalPlot([[null, rows]], "predicted", `Predicted ${prediction.unit}, with 90% intervals.`),
    rows.length > 0 && prediction.notes.map((note) => aside(note)),
  ];
}

/** The experiments in which a node was called as changed, other than those that target it. */
function describeMovers({ movers }) {
  if (!movers) return null;
  return [
    subheading(`Changed by ${plural(movers.count, "perturbation")}`),
    observedPlot([[null, movers.changes, "experiment"]], clearestOf(movers.changes, movers.count)),
  ];
}
