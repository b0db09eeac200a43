"""The one table of headings, words and marks by which every format describes its edges."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache

_NOUNS = "(?:official|preferred|string|item|entity|gene|node|protein|interactor|participant"
_NOUNS += "|symbol|name|id)*"
# In order of preference: next to "from" or "tf", a column "source" names a database.
ENDS = [
    (re.compile(f"{_NOUNS}(?:{source}){_NOUNS}"), re.compile(f"{_NOUNS}(?:{target}){_NOUNS}"))
    for source, target in (
        ("from", "to"),
        ("parent", "child"),
        ("cause", "effect"),
        ("upstream", "downstream"),
        (
            "tf|transcriptionfactor|regulator|regulatory|kinase|enzyme",
            "target|regulated|substrate",
        ),
        ("source|src", "target|dst|dest|destination|sink|tgt"),
        (f"(?=...){_NOUNS}[1a]", f"(?=...){_NOUNS}[2b]"),
    )
]
"""The headings of the two ends. The last pair only numbers them, and implies no direction."""

ATTRIBUTES = {
    "sign": ("sign", "mor", "polarity"),
    "interaction": (
        *("interaction", "interactiontype", "effect", "coefficient", "regulation", "mode"),
        *("modeofregulation", "modeofaction", "action", "subtype", "relation", "relationship"),
        *("edgetype", "type", "beta", "coef", "estimate", "logfc", "log2fc", "lfc"),
        *("correlation", "partialcorrelation", "cor", "corr", "rho"),
    ),
    "consensus_stimulation": ("consensusstimulation",),
    "consensus_inhibition": ("consensusinhibition",),
    "is_stimulation": ("isstimulation",),
    "is_inhibition": ("isinhibition",),
    "weight": ("weight", "weights", "strength"),
    "probability": ("probability", "prob", "posterior"),
    "adjacency": ("adjacency",),
    "direction": ("direction",),
    "directed": ("directed", "isdirected", "isdirectional"),
    "a_is_acting": ("aisacting",),
    "common_cause": ("commoncause",),
    "in_network": ("innetwork",),
}
"""The attributes of an edge that are understood, each with its usual spellings."""

SYMMETRIC = {"combinedscore", "coexpression", "nscore", "experimentalsystem", "partialcorrelation"}
"""Headings, such as STRING's and BioGRID's, that only a table of undirected pairs has."""

BLANK = ("", "na", "n/a", "nan", "none", "null", "?", "unknown", "unsigned")
FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0"), False
)

# The earliest match decides, as in "inhibits activation" and "up-regulates by blocking".
_SIGNED = re.compile(
    r"(?P<negative>inhib|repress|suppress|down(?!stream)|decreas|negativ|(?:in|de)-?activ|block"
    r"|antagoni|degrad|destabil|silenc|reduc|^(?:neg|inh|rep|minus|tee|t-?bar|-)$)"
    r"|activat|stimul|induc|up.?reg|increas|positiv|promot|enhanc|agoni|stabili|cataly[sz]e"
    r"|^(?:pos|act|activ|plus|up|expression|\+)$"
)
# "promotes degradation" inhibits, and "blocks repression" activates.
_OF_REMOVAL = re.compile(r"[a-z]*+[\W_](?:of.|the.)*(?:degradation|inhibition|repression)")
_NEGATED = re.compile(r"\b(?:no|not|non)\b")
_PASSIVE = re.compile(r"ed[\W_]?by$")
_UNDIRECTED = re.compile(
    r"^(?:ppi?|interacts?.?with|neighbou?r.of|reacts.with|state.change)$"
    r"|complex|bind|sociat|physical|co-?express|correlat|undirected"
)
# Words that are known to state no sign, among them the codes of Cytoscape and KEGG.
_UNSIGNED = re.compile(
    r"^(?:p[drm]|rc|cr|gl|mp|both|dual|mixed|other|[+-]\?|\+-|±|ptmod|(?:pp|ge|ec|pc)rel)$"
    r"|regulat|control|modulat|direct|ylat|ubiquitin|cleav|trans[clp]|compound|ambiguous"
    r"|cataly|reaction|conver|affects|produc|predict|modif|interact|mirna|lncrna|common.cause"
)
_MARKS = re.compile(r"([<|o]?)[-=]+([>|o]?)")
_GLYPHS = str.maketrans({"−": "-", "–": "-", "→": "->", "←": "<-", "↔": "<->", "⊣": "-|"})


@lru_cache(maxsize=1024)
def folded(name: str) -> str:
    """A column's name without letter case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def roles(names: Iterable[str]) -> dict[str, list[str]]:
    """The names that stand for each of `ATTRIBUTES`. Only "interaction" may have several."""
    given = {folded(name): name for name in names}
    return {
        role: found if role == "interaction" else found[:1]
        for role, spellings in ATTRIBUTES.items()
        if (found := [given[name] for name in spellings if name in given])
    }


def number(text: str) -> float | None:
    """The finite number that a cell holds, if it holds one."""
    try:
        value = float(text.replace("−", "-").replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def marks_of(text: str) -> tuple[str, str] | None:
    """The marks at the two ends of a line drawn in text: ">", "|", "o" or "" for none.

    >>> marks_of("<-|"), marks_of("---"), marks_of("pp")
    (('>', '|'), ('', ''), None)
    """
    found = _MARKS.fullmatch(text.strip().translate(_GLYPHS))
    return (found[1].replace("<", ">"), found[2]) if found else None


def _terms(text: str) -> list[str]:
    """The separate statements in a cell, or in several that are joined by semicolons."""
    terms: list[str] = []
    for part in map(str.strip, text.casefold().translate(_GLYPHS).strip("{} ").split(";")):
        whole = part in BLANK or marks_of(part) or number(part) is not None
        terms += [part] if whole else map(str.strip, re.split("[,|/]", part))
    return terms


def _sign_of_term(term: str) -> int | None:
    if (value := number(term)) is not None:
        return (value > 0) - (value < 0)
    if term != "-" and (marks := marks_of(term)):
        return {"|": -1, ">": 1}.get("".join(marks), 0)
    if (found := _SIGNED.search(term)) and not _NEGATED.search(term):
        removes = _OF_REMOVAL.match(term, found.end())
        return -1 if bool(found["negative"]) != bool(removes) else 1
    return 0 if term in BLANK or _UNDIRECTED.search(term) or _UNSIGNED.search(term) else None


@lru_cache(maxsize=1024)
def sign_of(text: str) -> int | None:
    """1 or -1; 0 if the text is known to state no sign, or states both; None if it is not known.

    >>> [sign_of(text) for text in ("Activation", "binding; inactivates", "-0.4", "pp", "xyz")]
    [1, -1, -1, 0, None]
    """
    signs = set(map(_sign_of_term, _terms(text)))
    stated = {1, -1} & signs
    return sum(stated) if stated or None not in signs else None


def is_undirected(text: str) -> bool:
    """Whether the words call the edge undirected, or tell of nothing but a mutual relation."""
    terms = [term for term in _terms(text) if term not in BLANK and number(term) is None]
    mutual = (_UNDIRECTED.search(term) and not _SIGNED.search(term) for term in terms)
    return any(term.startswith("undirected") for term in terms) or (bool(terms) and all(mutual))


def is_passive(text: str) -> bool:
    """Whether the words, such as "inhibited by", make the second node the one that acts."""
    return any(map(_PASSIVE.search, _terms(text)))
