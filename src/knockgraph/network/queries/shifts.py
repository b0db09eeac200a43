"""What an action does to a continuous variable, on the scale that was fitted."""

import math
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knockgraph._runtime.errors import InputError
from knockgraph.network.model.causal_model import FamilyModel, Intervention
from knockgraph.network.result import Learned
from knockgraph.structure.numerics import Floats
from knockgraph.structure.scores.families import LinearFamily

DRAWS = 4000
FEWEST_FOR_SPREAD = 3
VAGUE_LOG_SPREAD = 0.5
MOST_BEYOND_TRIED = 1.5
MOST_LEFT_BY_KNOCKDOWN = 0.5
LEFT_BY_KNOCKOUT, USUAL_FOLD = 0.1, 4
_MOVED = ("strong", "partial", "moved", "hard", "soft")

Explained = tuple[Intervention, str]


class ShiftPlanner:
    """Finds how far a gene moves: from the scale or, where that does not say, the experiments."""

    def __init__(self, network: Learned, scale: str | None = None) -> None:
        self.model, self.evidence = network.model, network.evidence
        self.scale = self.model.scale if scale is None else self.model.scale.stated_as(scale)
        self.drugs, self.rng = network.experiments.drugs, self.model.new_rng()

    def plan(self, gene: int, action: str, amount: float | None) -> Explained:
        """The intervention, and a sentence on the level that was assumed."""
        scale = self.scale
        done, source = self._intervention(gene, action, amount)
        levels = scale.control.copy()
        levels[gene] += done.shift
        verb = "is shifted" if done.keep else "is cut off from its parents and set"
        note = f"{verb} from {scale.own_control[gene]:.3g} to {scale.to_own(levels)[gene]:.3g}"
        note += f", going by {source}." if source else "."
        margin = self.evidence.control_sd[gene]
        if not scale.lowest[gene] - margin <= levels[gene] <= scale.highest[gene] + margin:
            note += " No row of the data comes near that level, so the prediction extrapolates."
        return done, note

    def _intervention(self, gene: int, action: str, amount: float | None) -> Explained:
        if action == "knockout":
            return self._multiple(gene, 0)
        if amount is None:
            return self._as_tried(gene, -1 if action == "knockdown" else 1, hard=False)[:2]
        if action == "level":
            return Intervention(keep=0, shift=self._shift_to(gene, amount)), ""
        if action == "shift":
            level = self.scale.own_control[gene] + amount
            return Intervention(keep=1, shift=self._shift_to(gene, level)), ""
        return self._multiple(gene, amount)

    def _multiple(self, gene: int, fold: float) -> Explained:
        """Leave ``fold`` times the control level. A knock-out leaves none."""
        scale = self.scale
        if fold and scale.transform != "none":
            return Intervention(1, self._shift_to(gene, fold * scale.own_control[gene])), ""
        if fold and (base := scale.log_base):
            # The 1 in log(1 + x) is not multiplied.
            ones = base ** -max(scale.control[gene], 0) * scale.from_zero
            return Intervention(keep=1, shift=math.log(fold + (1 - fold) * ones, base)), ""
        if fold and scale.values == "unknown" and not self._has_negatives(gene):
            raise self._scale_needed(gene)
        if self._zero_is_absent(gene):
            # Scaling the gene scales what its parents do to it.
            return Intervention(keep=fold, shift=(fold - 1) * scale.control[gene]), ""
        done, source, partial = self._as_tried(gene, -1, hard=True)
        if fold:
            # How much a knock-down left is unknown here, so it is anything up to a half.
            left = np.linspace(0, MOST_LEFT_BY_KNOCKDOWN * partial, DRAWS)
            factor = np.minimum((1 - fold) / (1 - self.rng.permutation(left)), 1)
            done = Intervention(1, done.shift * factor.mean(), shifts=factor * done.shifts)
        return done, f"{source}, since the scale has no zero that means absent"

    def _shift_to(self, gene: int, level: float) -> float:
        scale = self.scale
        if scale.transform != "none" and (level < 0 or (level == 0 and scale.transform != "log1p")):
            raise InputError(
                f"{self.model.nodes[gene]!r} cannot be taken to {level:.3g}: the network was "
                "fitted to logarithms. Give a level above zero, or use knockout."
            )
        return scale.from_own(gene, level) - scale.control[gene]

    @cached_property
    def _moves(self) -> pd.DataFrame:
        """The single perturbations that moved a continuous target: gene, change, se and hard."""
        table, effects = self.evidence.perturbations, self.evidence.effects
        rows = zip(effects.change.index, effects.conditions, strict=True)
        kind = table["condition"].map({k: c.targets[0].kind for k, c in rows if not c.targets[1:]})
        looks_hard = table["verdict"] == "hard"
        if "p_hard" in table:
            looks_hard |= table["p_hard"] > 0.5
        table = table.assign(
            gene=pd.Index(self.model.variables).get_indexer(table["target"]),
            hard=(kind == "hard") | ((kind == "auto") & looks_hard),
        )[kind.notna() & table["verdict"].isin(_MOVED)]
        return table[self.scale.continuous[table["gene"]]]

    def _zero_is_absent(self, gene: int) -> bool:
        """Whether a level of 0 in the fitted model means that there is none of the gene."""
        scale, sd = self.scale, self.evidence.control_sd
        if scale.transform != "none":
            return scale.transform == "log1p"
        if scale.from_zero or scale.lowest[gene] == 0:
            return True
        if scale.log_base or (scale.lowest[gene] < 0 and scale.control[gene] < sd[gene]):
            return False
        if scale.values in ("counts", "linear"):
            return True
        if (linear := self.look_linear()) is not None:
            return linear
        if self._has_negatives(gene):
            return False
        raise self._scale_needed(gene)

    def look_linear(self) -> bool | None:
        """Whether the experiments show the values to be linear or logarithms, if they do."""
        control, moves = self.scale.control, self._moves
        moves = moves[(moves["change"] < 0) & (control[moves["gene"]] > 0)]
        left = 1 + moves["change"] / control[moves["gene"]]
        # Targets that fall well below zero, or knock-outs that stop far above it, show a log scale.
        if left.median() < -0.25 or left[moves["hard"]].median() > MOST_LEFT_BY_KNOCKDOWN:
            return False
        return True if moves["hard"].any() or left.median() < MOST_LEFT_BY_KNOCKDOWN else None

    def _has_negatives(self, gene: int) -> bool:
        return self.scale.lowest[gene] < 0 and not self.scale.from_zero

    def _scale_needed(self, gene: int) -> InputError:
        return InputError(
            f"How far {self.model.nodes[gene]!r} moves from {self.scale.control[gene]:.3g} depends "
            "on whether the values are logarithms, and the data do not say. Give scale='linear', "
            "'log', 'log2' or 'log10' (--scale on the command line), here or when reading the data."
        )

    def _as_tried(self, gene: int, sign: int, hard: bool) -> tuple[Intervention, str, bool]:
        """The gene's own perturbation in that direction; else the others'; else its extreme value.

        Also returns words for that source, and whether the source may have been a partial loss.
        """
        scale, keep = self.scale, float(not hard)
        # On a known log scale, what leaves more than half of a gene is no knock-out.
        base = scale.log_base
        least = -math.log(MOST_LEFT_BY_KNOCKDOWN, base) if hard and base else 0
        moves = self._moves[self._moves["change"] * sign > least]
        own = _most_alike(moves[moves["gene"] == gene], hard)
        if len(own):
            row = own.loc[own["change"].abs().idxmax()]
            draws = self.rng.normal(row["change"], row["se"], DRAWS)
            source = f"its own perturbation {row['condition']!r}"
            return Intervention(keep, row["change"], shifts=draws), source, not row["hard"]
        if len(moves):
            sizes = _most_alike(moves, hard).set_index("gene")["change"].abs().groupby("gene").max()
            mean, draws = self._from_other_targets(
                gene, sizes.index.to_numpy(), sizes.to_numpy(), sign
            )
            source = f"how far {len(sizes):,} other target{'s' * (len(sizes) > 1)} moved"
            return Intervention(keep, mean, shifts=draws), source, not moves["hard"].any()
        if base:
            fold = LEFT_BY_KNOCKOUT if hard else USUAL_FOLD**sign
            shift = math.log(fold, base)
            source = f"{'a knock-out' if hard else 'an experiment'} that leaves {fold:.0%}"
            return Intervention(keep, shift, shifts=shift * np.linspace(0.5, 1.5)), source, False
        extreme, word = (scale.lowest, "lowest") if sign < 0 else (scale.highest, "highest")
        shift = extreme[gene] - scale.control[gene]
        source = f"its {word} value in the data"
        return Intervention(keep, shift, shifts=np.array([shift])), source, False

    def _from_other_targets(
        self, gene: int, others: NDArray, sizes: Floats, sign: int
    ) -> tuple[float, Floats]:
        """The shift of an untried perturbation, as one more draw from those that were tried.

        Sizes are compared in whichever unit makes them most alike, and are taken as log-normal.
        """
        control, sd = self.scale.control, self.evidence.control_sd
        fits = self.model.reported if isinstance(self.model, FamilyModel) else [None] * len(sd)
        noise = [
            math.sqrt(family.noise_variance) if isinstance(family, LinearFamily) else spread
            for family, spread in zip(fits, sd, strict=True)
        ]
        common_level = np.median(control[others] + sign * sizes)
        units = np.array([sd, noise, control, sign * (common_level - control), np.ones(len(sd))])
        units = units[(units[:, [gene, *others]] > 0).all(axis=1)]
        logs = np.log(sizes / units[:, others])
        count = len(others)
        if count < FEWEST_FOR_SPREAD:
            best, spread = 0, VAGUE_LOG_SPREAD
        else:
            best = int(logs.var(axis=1).argmin())
            spread = logs[best].std(ddof=1) * math.sqrt(1 + 1 / count)
        scatter = spread * self.rng.standard_t(max(count, FEWEST_FOR_SPREAD) - 1, DRAWS)
        # No experiment goes far beyond both the strongest that was tried and the gene's own range.
        unit, reach = units[best, gene], self.scale.highest[gene] - self.scale.lowest[gene]
        most = math.log(MOST_BEYOND_TRIED * max(sizes.max(), reach) / unit)
        most = min(most, logs[best].max() + 2 * VAGUE_LOG_SPREAD)
        centre = min(float(logs[best].mean()), most)
        draws = np.exp((centre + scatter)[centre + scatter <= most])
        mean = min(float(np.exp(logs[best]).mean()), math.exp(most))
        return sign * unit * mean, sign * unit * self.rng.choice(draws, DRAWS)


def _most_alike(moves: pd.DataFrame, hard: bool) -> pd.DataFrame:
    alike = moves[moves["hard"] == hard]
    return alike if len(alike) else moves
