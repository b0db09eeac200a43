"""What ``learn`` returns and ``load`` restores: each question, as a method of the network."""

from knockgraph._runtime.running import quiet_numpy
from knockgraph.network import findings, reference, saving
from knockgraph.network.design import nearest, pairs, suggestion
from knockgraph.network.queries import explanation, prediction
from knockgraph.network.result import Learned
from knockgraph.network.views import drawing, exports, predictions


class Network(Learned):
    __doc__ = Learned.__doc__

    summary = findings.summary
    compare_with = reference.compare_with

    predict = quiet_numpy(prediction.predict)
    query = quiet_numpy(prediction.query)
    explain = quiet_numpy(explanation.explain)
    rank_pairs = quiet_numpy(pairs.rank_pairs)
    suggest = quiet_numpy(suggestion.suggest)
    nearest = quiet_numpy(nearest.nearest)

    save = saving.save
    to_json = saving.to_json
    export = exports.export
    to_text = exports.to_text
    to_networkx = exports.to_networkx
    to_decoupler = exports.to_decoupler
    annotate = exports.annotate

    diagram = drawing.diagram_of
    plot = drawing.plot
    plot_prediction = predictions.plot_prediction
    _repr_html_ = drawing.notebook_html
    _repr_svg_ = drawing.notebook_svg

    @property
    def expected_false_edges(self) -> float:
        """How many of the reported edges are false, going by their probabilities."""
        return findings.false_edges(self.reported)
