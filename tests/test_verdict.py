"""The verdict on results whose faults are known."""

import logging

import figures
import numpy as np
import pandas as pd
import pytest
import toy

import scadroit as sa
from scadroit._storage.formats import RESULT, header
from scadroit._storage.results import read_result
from scadroit._storage.verdict import judge


def verdict_on(data):
    return judge(read_result(data, "proportions", None))


def stored(shares, support, unexplained=0.0, pairs=(), **record):
    """Six samples of the same shares, with a record that says what the arguments say."""
    types = list("ABCDEFGH"[: len(shares)])
    adata = figures.slide(np.zeros((6, 2)), shares, types)
    del adata.obsm["spatial"]
    adata.obs["proportions_unexplained"] = unexplained
    record["support"] = pd.DataFrame({"support": support}, types, dtype=float)
    record["lookalikes"] = pd.DataFrame(map(list, pairs), columns=["first", "second"])
    adata.uns["proportions"] = header(RESULT) | record
    return adata


def test_each_type_is_judged_by_its_own_evidence():
    shares, support = [0.4, 0.2, 0.15, 0.12, 0.06, 0.04, 0.029, 0.001], [1, 1, 1, 0.9, 0.1, 1, np.nan, 0.01]
    verdict = verdict_on(stored(shares, support, pairs=["BC"], cautions=[""] * 5 + ["only 5 cells", "", ""]))
    assert verdict.suitability == "good"
    assert {heading: verdict.findings[heading] for heading in list(verdict.findings)[1:6]} == {
        "Trust": "A (40%), D (12%).",
        "Trust only the sum": "B + C (35%).",
        "Do not trust": "E (6.0%; its markers are at 10% of the expected level), F (4.0%; only 5 cells).",
        "No markers to check by": "G (2.9%).",
        "Absent or rare": "H.",
    }


def test_a_weak_likeness_does_not_chain_two_groups():
    verdict = verdict_on(stored([0.4, 0.3, 0.15, 0.1, 0.05], [1] * 5, pairs=["AB", "CD", "BC", "DE"]))
    assert verdict.findings["Trust only the sum"] == "A + B (70%), C + D + E (30%)."


@pytest.mark.parametrize(
    ("support", "unexplained", "suitability"),
    [([1, 1], 0.05, "good"), ([1, 0.1], 0, "partial"), ([1, 1], 0.7, "partial"), ([0.1, 1], 0, "poor")],
)
def test_suitability_follows_the_share_that_is_explained_and_borne_out(support, unexplained, suitability):
    verdict = verdict_on(stored([0.7, 0.3], support, unexplained))
    assert verdict.suitability == suitability
    assert (verdict.trust == "trusted").any() == (suitability != "poor")


def test_odd_samples_and_unknown_types_are_named():
    unknown = pd.DataFrame({"share": [0.15], "markers": ["HBB, HBA1"]})
    adata = stored([0.7, 0.3], [1, 1], [0.1, 0.1, 0.1, 0.1, 0.4, 0.1], unknown=unknown)
    adata.obs["proportions_outlier"] = np.arange(6) == 1
    findings = verdict_on(adata).findings
    assert "2 of 6: 'spot4', 'spot1'" in findings["Rows"]
    assert "HBB, HBA1 (15%)" in findings["Unexplained"]


def test_a_bare_table_is_not_vouched_for():
    verdict = verdict_on(figures.slide([[0, 0]], [0.5, 0.3, 0.2]))
    assert (verdict.suitability, set(verdict.trust)) == ("unchecked", {"unchecked"})


def test_deconvolve_logs_the_verdict_with_the_reference_s_own_warnings(bulk, caplog):
    cells = toy.cells()[:185].copy()
    with pytest.warns(UserWarning, match="fewer than"):
        sa.tl.adroit_reference(cells, "cell_type")
    with caplog.at_level(logging.INFO, "scadroit"):
        sa.tl.deconvolve(bulk, cells)
    assert "It suits these data." in caplog.text
    assert f"Do not trust: C ({bulk.obsm['proportions']['C'].mean():.0%}; only 5 cells" in caplog.text


@pytest.mark.filterwarnings("ignore::scadroit._messages.ScadroitWarning")
def test_a_refusal_that_was_overridden_stays_in_the_verdict(cells, bulk):
    bulk.var_names = np.roll(bulk.var_names, 150)
    sa.tl.deconvolve(bulk, cells, check=False)
    assert verdict_on(bulk).suitability == "poor"
