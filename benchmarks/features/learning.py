"""Effects, and a network from each kind of data.

The floor is a cheap method that gives one graph, with no probabilities or effects.
"""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import lars_path_gram

import knockgraph as kg
from benchmarks.features.inputs import Inputs, shape
from benchmarks.features.race import Race
from benchmarks.features.reading import group_sums

LASSO = "a lasso per gene"


def lassos(table: pd.DataFrame) -> None:
    """Ten steps of least angle regression for each column on all others, by scikit-learn."""
    gram = np.corrcoef(table.select_dtypes("number").to_numpy(float).T)
    for gene, products in enumerate(gram):
        others = np.where(np.arange(len(gram)) == gene, 0, products)
        lars_path_gram(others, gram, n_samples=1, max_iter=10)


def hill_climb(table: pd.DataFrame) -> None:
    import pyagrum

    learner = pyagrum.BNLearner(table)
    learner.useScoreBDeu()
    learner.useNoPrior()
    learner.useGreedyHillClimbing()
    learner.learnDAG()


def effects(inputs: Inputs) -> Race:
    adata = inputs.transcriptome
    adata.write_h5ad(path := inputs.path("cells.h5ad"))
    command = ["effects", path, "--targets", "target", "-o", inputs.path("out")]

    def ours() -> pd.DataFrame:
        return kg.estimate_effects(kg.read(adata, "target")).shrunken

    return Race(shape(adata), ours, command, "group sums", group_sums(adata))


def from_table(inputs: Inputs, table: pd.DataFrame, job: str = "learn") -> Race:
    targets = "condition" if "condition" in table else None
    command = [job, inputs.saved(table), "-o", inputs.path("out.csv" if job == "search" else "out")]
    command += ["--targets", targets] if targets else []
    call = getattr(kg, {"undirected": "graphical_model"}.get(job, job))
    floor = partial(lassos, table)
    return Race(shape(table), lambda: call(kg.read(table, targets)), command, LASSO, floor)


def continuous(inputs: Inputs) -> Race:
    return from_table(inputs, kg.simulate("random", genes=inputs.pick(20, 60)).table)


def mixed(inputs: Inputs) -> Race:
    """Four discrete traits, each of which shifts two genes that have no children."""
    drawn, rng = kg.simulate("random", genes=inputs.pick(15, 30)), np.random.default_rng(0)
    table, ends = drawn.table, sorted(set(drawn.graph.nodes) - set(drawn.truth["source"]))
    for trait in ("type", "genotype", "sex", "treated"):
        table[trait] = rng.random(len(table)) < 0.5
        for gene in rng.choice(ends, 2, replace=False):
            table[gene] += table[trait] * table[gene].std()
    return from_table(inputs, table)


def discrete(inputs: Inputs) -> Race:
    drawn = kg.simulate("random-discrete", genes=inputs.pick(16, 50), rows=5000, targets="none")
    table = drawn.table[list(drawn.graph.nodes)]
    return from_table(inputs, table)._replace(
        floor_name="pyAgrum's hill climbing", floor=partial(hill_climb, table)
    )


def effect_table(inputs: Inputs, targets: int, genes: int) -> Race:
    """Loops among the targets, two regulators per gene, and three responses that all share."""
    rng = np.random.default_rng(0)
    present = rng.random((targets, genes)) < 2 / targets
    weights = present * rng.choice([-0.4, 0.4], present.shape)
    np.fill_diagonal(weights, 0)
    levels = -np.linalg.inv(np.eye(targets) - weights[:, :targets])
    change = np.hstack([levels, levels @ weights[:, targets:]])
    change += rng.laplace(0, 0.2, (targets, 3)) @ rng.laplace(0, 0.1, (3, genes))
    table = pd.DataFrame(rng.normal(change, 0.05)).add_prefix("G").add_prefix("G", axis="index")
    se = table * 0 + 0.05
    files = inputs.saved(table, index=True), "--se", inputs.saved(se, index=True)
    return Race(
        shape(table),
        lambda: kg.learn(kg.read_effects(table, se=se)),
        ["learn", *files, "-o", inputs.path("out")],
        "one SVD",
        partial(np.linalg.svd, change, full_matrices=False),
    )


def transcriptome(targets: int, inputs: Inputs) -> Race:
    return effect_table(inputs, targets, inputs.pick(max(1000, targets), 10_000))


FEATURES = {
    "effects": effects,
    "learn-counts": lambda inputs: from_table(inputs, inputs.screen),
    "learn-continuous": continuous,
    "learn-effects": lambda inputs: effect_table(inputs, *inputs.pick((50, 50), (400, 400))),
    **{f"learn-{count}-targets": partial(transcriptome, count) for count in (25, 300, 2000)},
    "learn-observations": lambda inputs: from_table(inputs, inputs.observations),
    "learn-discrete": discrete,
    "learn-mixed": mixed,
    "search": lambda inputs: from_table(inputs, inputs.observations, "search"),
    "undirected": lambda inputs: from_table(inputs, inputs.observations, "undirected"),
}
