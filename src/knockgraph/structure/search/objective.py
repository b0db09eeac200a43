"""What searches and samplers see of a score and a prior: the log *weight* of each family.

A weight is the family's score plus its log prior, and is -inf if the prior rules the family out.

Numba would compile a search anew for each type of score. So kernels get only `Weights`, the
addresses of a thread's context and of two C functions that read it, and are compiled once.
"""

# An intrinsic is called without its first parameter, which Numba supplies.
# mypy: disable-error-code="call-arg, var-annotated"

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, cast
from zlib import crc32

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from knockgraph._runtime.compiled import CACHED, lean_kernel
from knockgraph.graph.dag import Matrix
from knockgraph.structure.numerics import Floats, Indices, Integers, Records, wide
from knockgraph.structure.scores.discrete.kernels import SLOT, scramble
from knockgraph.structure.scores.dispatch import State, family_score, score_additions
from knockgraph.structure.scores.priors import Prior
from knockgraph.structure.scores.score import Score, of_this_thread

_CONTEXT_WORDS = 1024
"""Room for a context's scalars and array descriptors; the arrays' contents stay where they are."""

_FAMILY = types.Tuple([types.int64, types.int32[::1]])
_ADDITIONS = types.Tuple([*_FAMILY, types.int32[::1], types.float64[::1]])

_C_FUNCTIONS: dict[int, list[Any]] = {}


class Weights(NamedTuple):
    context: int
    family: int
    additions: int


class _Context(NamedTuple):
    """``members`` is scratch space for labels. A slot of ``cache`` holds its latest family."""

    state: State
    labels: Indices
    log_odds: Floats
    required: Matrix
    n_required: Integers
    max_parents: int
    members: Indices
    cache: Records


@dataclass(frozen=True, eq=False)
class Objective:
    """A score and a prior, renumbered: node k here is their node ``labels[k]``."""

    score: Score
    prior: Prior
    labels: Indices

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def weights(self) -> Weights:
        """For this thread only, and while this object lives."""
        return of_this_thread(self, self._new_weights)[0]

    def _new_weights(self) -> tuple[Weights, object]:
        prior, slots = self.prior, 1 << max(14, (128 * self.size).bit_length())
        context = _Context(
            state=self.score.state,
            labels=self.labels,
            log_odds=np.ascontiguousarray(prior.log_odds),
            required=np.ascontiguousarray(prior.required),
            n_required=prior.required.sum(axis=0),
            max_parents=prior.max_parents,
            members=np.empty(self.size + 1, np.int32),
            cache=np.zeros(slots, SLOT),
        )
        memory = np.empty(_CONTEXT_WORDS, np.int64)
        if (kind := _place(memory.ctypes.data, context)) not in _C_FUNCTIONS:
            _C_FUNCTIONS[kind] = _c_functions(numba.typeof(context))
        functions = (function.address for function in _C_FUNCTIONS[kind])
        return Weights(memory.ctypes.data, *functions), (context, memory)

    def choices(self, child: int) -> tuple[Indices, Indices]:
        """A node's required parents, and its other possible ones."""
        column, nodes = (self.labels, self.labels[child]), np.arange(self.size, dtype=np.int32)
        required = self.prior.required[column]
        return nodes[required], nodes[(self.prior.log_odds[column] > -np.inf) & ~required]


@lean_kernel
def weigh(weights: Weights, child: int, parents: Indices) -> float:
    """The weight of a family, whose parents may be in any order."""
    return _call(weights.family, weights.context, (child, parents))


@lean_kernel
def weigh_additions(
    weights: Weights, child: int, parents: Indices, candidates: Indices, out: Floats
) -> None:
    """Set ``out[k]`` to the weight with ``candidates[k]``, which is no parent, as a further one."""
    _call(weights.additions, weights.context, (child, parents, candidates, out))


@lean_kernel
def _log_prior(pointer: Any, label: int, parents: Indices) -> float:
    """Leaves the parents' labels in ``members``."""
    context = _load(pointer)
    members, total, missing = context.members, 0.0, context.n_required[label]
    for k in range(len(parents)):
        members[k] = context.labels[parents[k]]
        total += context.log_odds[members[k], label]
        if missing:
            missing -= context.required[members[k], label]
    return -math.inf if missing or len(parents) > context.max_parents else total


@lean_kernel
def _family(pointer: Any, arguments: Any) -> float:
    # Only the fields that are used get loaded, so the large state is asked for where it is needed.
    context, (child, parents) = _load(pointer), _load(arguments)
    key = scramble(np.uint64(len(context.labels) + child))
    for parent in parents:
        key += scramble(np.uint64(parent))
    slot = context.cache[key & np.uint64(len(context.cache) - 1)]
    if slot.key != key:
        # Sorted, or the last digits would depend on which task met the family first.
        label, members = wide(context.labels[child]), context.members[: len(parents)]
        for parent in parents:
            place = 0
            for other in parents:
                place += other < parent
            members[place] = parent
        weight = _log_prior(pointer, label, members)
        if weight > -math.inf:
            weight += family_score(_load(pointer).state, label, members)
        slot.key, slot.value = key, weight
    return slot.value


@lean_kernel
def _additions(pointer: Any, arguments: Any) -> float:
    context, (child, parents, candidates, out) = _load(pointer), _load(arguments)
    label, size, members = wide(context.labels[child]), len(parents), context.members
    odds = _log_prior(pointer, label, parents) if size < context.max_parents else -math.inf
    count = 0
    for candidate in candidates:
        members[size + count] = context.labels[candidate]
        count += odds + context.log_odds[members[size + count], label] > -math.inf
    if count:
        score_additions(
            _load(pointer).state, label, members[:size], members[size : size + count], out
        )
    # Only the allowed candidates were scored, so their scores move back to their places.
    for k in range(len(candidates) - 1, -1, -1):
        weight = odds + context.log_odds[context.labels[candidates[k]], label]
        if weight > -math.inf:
            count -= 1
            weight += out[count]
        out[k] = weight
    return 0.0


def _c_functions(context_type: Any) -> list[Any]:
    """Each takes pointers to the context and to its other arguments."""
    functions, compile_for_c = [], cast(Any, numba.cfunc)
    for function, arguments in ((_family, _FAMILY), (_additions, _ADDITIONS)):
        signature = types.float64(types.CPointer(context_type), types.CPointer(arguments))
        decorate = compile_for_c(signature, cache=CACHED, _nrt=False)
        functions.append(decorate(cast(Any, function).py_func))
    return functions


@lean_kernel
def _place(address: int, context: _Context) -> int:
    """Gives a hash of the context's type, which ``numba.typeof`` would take long to find."""
    return _store(address, context)


@intrinsic
def _store(_: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        layout = context.get_data_type(value)
        if context.get_abi_sizeof(layout) > 8 * _CONTEXT_WORDS:
            raise TypeError(f"The state in {value} has too many fields.")
        pointer = builder.inttoptr(arguments[0], layout.as_pointer())
        context.pack_value(builder, value, arguments[1], pointer)
        return context.get_constant(types.int64, crc32(str(value).encode()))

    return types.int64(address, value), generate


@intrinsic
def _load(_: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return context.unpack_value(builder, pointer.dtype, arguments[0])

    return pointer.dtype(pointer), generate


@intrinsic
def _call(_: Any, function: Any, address: Any, given: Any) -> Any:
    """Call one of the C functions. Arguments of any other type than it expects fail to compile."""
    expected = _FAMILY if len(given) == len(_FAMILY) else _ADDITIONS

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        packed = cgutils.alloca_once(builder, context.get_data_type(expected))
        context.pack_value(builder, expected, arguments[2], packed)
        pointers = [builder.inttoptr(arguments[1], cgutils.voidptr_t), packed]
        signature = ir.FunctionType(ir.DoubleType(), [pointer.type for pointer in pointers])
        return builder.call(builder.inttoptr(arguments[0], signature.as_pointer()), pointers)

    return types.float64(function, address, expected), generate
