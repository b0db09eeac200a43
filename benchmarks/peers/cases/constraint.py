"""PC-stable with Fisher's z, on the linear Gaussian networks."""

from functools import partial

from benchmarks.peers.cases.gaussian import BIC, linear_network
from benchmarks.peers.race import Case, Entrant

LEVEL = {"alpha": 0.01}
ENTRANTS = [
    Entrant("knockgraph", "constraint:ours", LEVEL),
    Entrant("andrey-core PC", "constraint:andrey_pc", LEVEL),
]

CASES = [Case(f"pc-{p}", partial(linear_network, p), ENTRANTS, BIC) for p in (100, 500)]
