"""Packed scoring equals plain scoring on random prefix trees, under any token budget."""

import numpy as np
import pytest
from helpers import plain_logits, tiny, tokenizer
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import logitbook
from logitbook.extract.engine.passes import Pass
from logitbook.extract.engine.readings import LOG_NORMALIZER, LOGIT
from logitbook.extract.engine.tree import build_tree, cut_tiles
from logitbook.store.records import Detail

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@st.composite
def families(draw):
    """Each sequence continues a prefix of an earlier one, so prefixes nest, repeat and end inside each other."""
    sequences = [[]]
    for _ in range(draw(st.integers(1, 10))):
        parent = draw(st.sampled_from(sequences))
        stem = parent[: len(parent) - draw(st.integers(0, len(parent)))]
        size = draw(st.sampled_from([0, 1, 2, 5, 40]))
        sequences.append(
            (stem + draw(st.lists(st.sampled_from([3, 4, 300]), min_size=size, max_size=size)))[:120] or [3]
        )
    passes, slot = [], 0
    for ids in sequences[1:]:
        start = draw(st.integers(0, len(ids) - 1))
        passes.append(Pass(np.array(ids, np.int32), start, len(ids) - start, slot))
        slot += len(ids) - start
    return passes


@seeded
@given(families())
def test_the_tree_has_each_distinct_prefix_once(passes):
    tree = build_tree(passes)
    nodes = np.arange(len(tree))
    spelled = [(*tree.tokens[tree.ancestors(node, nodes)], tree.tokens[node]) for node in nodes]
    assert sorted(spelled) == sorted({tuple(one.ids[: end + 1]) for one in passes for end in range(len(one.ids))})
    assert [len(prefix) - 1 for prefix in spelled] == tree.depths.tolist()


def test_attention_work_grows_with_depth_and_not_with_the_chunk():
    tree = build_tree([Pass(np.array([0, first, 1, 2], np.int32), 0, 4, 4 * first) for first in range(2000)])
    tiles = cut_tiles(tree, np.arange(len(tree)), 0, 32, 4096)
    assert max(group.keys.shape[1] for group in tiles) == 48


@pytest.fixture(scope="module", params=[False, True], ids=["chosen layers", "stock layers"])
def small(request):
    network = tiny()
    return network, logitbook.Model(network, tokenizer(), stock_layers=request.param).snapshot().engine


@settings(seeded, max_examples=40)
@given(passes=families(), budget=st.sampled_from([3, 17, 64, 1024]))
def test_packed_equals_plain(small, passes, budget):
    network, engine = small
    assert engine.way.shareable
    engine.budget = budget
    targets = np.arange(sum(one.n_reads for one in passes))
    found = np.full(len(targets), np.nan)
    for batch in engine.run(engine.plan(passes), targets, engine.layout(Detail())):
        assert np.isnan(found[batch.slots]).all()
        found[batch.slots] = batch.readings()[:, LOGIT] - batch.readings()[:, LOG_NORMALIZER]

    rows = np.concatenate([plain_logits(network, one.ids.tolist())[one.start :].log_softmax(-1) for one in passes])
    np.testing.assert_allclose(found, rows[targets, targets], atol=1e-4)
