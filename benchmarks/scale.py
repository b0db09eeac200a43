"""The default network on a large table of effects: time, memory and accuracy.

python -m benchmarks.scale GENES [--targeted 0.8] [--seed 1] [--svd]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

import knockgraph as kg
from benchmarks.screens import by_direct_edges, by_routes, shared_module


def main(genes: int, targeted: float, seed: int, svd: bool) -> None:
    change, se, truth = shared_module("pooled_screens").effect_table(
        genes, seed=seed, targeted=targeted
    )
    if svd:
        start = time.perf_counter()
        np.linalg.svd(change.to_numpy())
        print(f"{time.perf_counter() - start:6.1f} s for one SVD of the table", flush=True)
    start, stages = time.perf_counter(), set()

    def say(what: str) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{time.perf_counter() - start:6.1f} s {peak:5.1f} GB  {what}", flush=True)

    def progress(stage: str, done: float, total: float) -> None:
        if stage not in stages:
            stages.add(stage)
            say(f"{stage} ...")

    network = kg.learn(kg.read_effects(change, se=se), progress=progress)
    say("learned")
    with tempfile.TemporaryDirectory() as folder:
        kg.write_report(network, Path(folder, "report.html"))
        say("wrote the report")
        network.save(Path(folder, "network.json"))
        say("saved")
        del network, change, se
        network = kg.load(Path(folder, "network.json"))
        say("loaded")
    network.predict(knockdown=[network.variables[0]])
    say("predicted")
    print("By routes:", by_routes(network, truth))
    print("By direct edges:", by_direct_edges(network, truth))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("genes", type=int)
    parser.add_argument("--targeted", type=float, default=0.8)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--svd", action="store_true", help="first time one SVD, as a floor")
    main(**vars(parser.parse_args()))
