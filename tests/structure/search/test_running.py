"""Time limits, Ctrl-C, checkpoints and workers."""

import pickle
from concurrent.futures import Executor, Future

import pytest

import knockgraph as kg
from knockgraph.graph.dag import find_cycle
from tests.structure.search.problems import LOCAL_METHODS, edge_set, problem


class ElsewhereExecutor(Executor):
    """Passes every task and result through pickle, as another process would."""

    def submit(self, function, *arguments):
        function, arguments = pickle.loads(pickle.dumps((function, arguments)))
        future = Future()
        future.set_result(pickle.loads(pickle.dumps(function(*arguments))))
        return future


@pytest.fixture
def short_slices(monkeypatch):
    monkeypatch.setattr("knockgraph.structure.search.walks.SLICE_SECONDS", 0.002)
    monkeypatch.setattr("knockgraph.structure.search.walks.REMOTE_SLICE_SECONDS", 0.002)
    monkeypatch.setattr("knockgraph.structure.search.walks.FAMILIES_PER_STEP", 500)
    monkeypatch.setattr("knockgraph._runtime.checkpoints.SECONDS_BETWEEN_SAVES", 0)


def search(method, **options):
    genes, restarts = (10, {}) if method == "exact" else (30, {"restarts": 2})
    return kg.search(problem("continuous", genes), method, "bge", threads=1, **restarts, **options)


@pytest.mark.parametrize("method", ["exact", *LOCAL_METHODS])
def test_workers_give_the_serial_result(method, short_slices):
    assert edge_set(search(method, executor=ElsewhereExecutor())) == edge_set(search(method))


@pytest.mark.parametrize("method", ["exact", *LOCAL_METHODS])
def test_an_interrupted_search_resumes_where_it_was(method, short_slices, tmp_path):
    shares = []

    def follow(stage, done, total):
        if stage in ("Searching", "Scoring families"):
            shares.append(done / total)

    def interrupt(stage, done, total):
        follow(stage, done, total)
        if len(shares) > 1 and shares[-2] > 0.4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(method, checkpoint=tmp_path, progress=interrupt)
    shares.clear()
    resumed = search(method, checkpoint=tmp_path, progress=follow)
    assert shares[0] > 0.4 and shares[-1] == 1
    assert edge_set(resumed) == edge_set(search(method))
    with pytest.raises(kg.InputError, match="other data, settings or seed"):
        search(method, checkpoint=tmp_path, prior="uniform")


@pytest.mark.parametrize("method", ["exact", *LOCAL_METHODS])
def test_a_search_with_no_time_keeps_to_the_prior(method):
    result = search(method, time_limit=1e-6, required=[("G0", "G1")])
    assert (result.stopped_by, result.proven_optimal) == ("time limit", False)
    assert edge_set(result) == {("G0", "G1")}


@pytest.mark.parametrize("method", ["exact", *LOCAL_METHODS])
def test_the_time_limit_gives_the_best_so_far(method, short_slices, monkeypatch):
    def expire(stage, done, total):
        if stage == "Scoring families" or (
            method != "exact" and stage == "Searching" and done > 0.5
        ):
            monkeypatch.setattr("knockgraph._runtime.running.Run.out_of_time", lambda run: True)

    result = search(method, time_limit=1000, progress=expire)
    assert result.stopped_by == "time limit"
    assert len(result.edges) > 3 and not find_cycle(result.has_edge)


def test_restarts_end_once_enough_have_reached_the_best_score():
    data, totals = kg.simulate([(f"G{k}", f"G{k + 1}") for k in range(12)], rows=2000).data, []

    def follow(stage, done, total):
        totals.extend([total] * (stage == "Searching"))

    found = kg.search(data, score="bic", threads=1, progress=follow)
    assert totals[0] == 1 + 4 * 13 and 8 <= totals[-1] < totals[0]
    assert edge_set(kg.search(data, score="bic", threads=3)) == edge_set(found)
    kg.search(data, score="bic", restarts=20, progress=follow)
    assert totals[-1] == 21


@pytest.mark.parametrize("method", ["exact", *LOCAL_METHODS])
def test_a_costly_score_is_searched_in_shorter_steps_to_the_same_graph(method, monkeypatch):
    def found():
        looks.clear()
        return edge_set(kg.search(problem("discrete", 10), method, threads=1, **options))

    looks, options = [], {} if method == "exact" else {"restarts": 1}
    monkeypatch.setattr("knockgraph._runtime.running.Run.out_of_time", lambda run: looks.append(1))
    usual, usual_looks = found(), len(looks)
    monkeypatch.setattr("knockgraph.structure.scores.discrete.tables.TableScore.cost", 10_000)
    assert found() == usual and len(looks) > usual_looks
