"""How compiled code calls any score: the type of the state picks the kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba.extending import overload

from knockgraph.structure.numerics import Floats, Indices

State = Any
"""A NamedTuple of one score's statistics and scratch space."""


class _Kernels(NamedTuple):
    family: Callable[..., float]
    additions: Callable[..., None]


_KERNELS: dict[type, _Kernels] = {}
_LEAN: Any = {"_nrt": False}


def register(state: type, family: Callable[..., float], additions: Callable[..., None]) -> None:
    """Name the lean kernels behind ``family_score`` and ``score_additions`` for a kind of state."""
    _KERNELS[state] = _Kernels(family, additions)


def family_score(state: State, child: int, parents: Indices) -> float:
    """The log marginal likelihood of ``child`` given ``parents``, in any order; may be -inf."""
    return _KERNELS[type(state)].family(state, child, parents)


def score_additions(
    state: State, child: int, parents: Indices, candidates: Indices, out: Floats
) -> None:
    """Set ``out[k]`` to the family score with ``candidates[k]`` added to ``parents``.

    No candidate may be the child or one of the parents.
    """
    _KERNELS[type(state)].additions(state, child, parents, candidates, out)


@overload(family_score, jit_options=_LEAN, strict=False)
def _pick_family(state: Any, child: Any, parents: Any) -> Any:
    chosen = _KERNELS[state.instance_class].family
    return lambda state, child, parents: chosen(state, child, parents)


@overload(score_additions, jit_options=_LEAN, strict=False)
def _pick_additions(state: Any, child: Any, parents: Any, candidates: Any, out: Any) -> Any:
    chosen = _KERNELS[state.instance_class].additions
    return lambda state, child, parents, candidates, out: chosen(
        state, child, parents, candidates, out
    )
