"""Count how many wrong pairings of a reference and mixtures are refused, and that no right one is."""

import cases
import field_cases
import further_cases
import numpy as np
import other_pairings
import pandas as pd
import slides
from common import parse, show

import scadroit as sa

REFERENCES = {
    "baron_pancreas_human": "pancreas",
    "segerstolpe_exocrine_ref": "pancreas",
    "pbmc3k": "blood",
    "newman_blood": "blood",
    "kang_pbmc_8donors": "blood",
    "lymphnode_ref": "blood",
    "darmanis_brain_ref": "brain",
    "seqfish_ob_cells": "brain",
    "wu_breast_ref": "breast",
    "mixology_sc_dropseq": "cell lines",
}
MIXTURES = {
    "bulk_fadista_islets": "pancreas",
    "bulk_monaco_pbmc": "blood",
    "bulk_zhang_brain_purified": "brain",
    "bulk_mixology_cellmix_90cell": "cell lines",
    "bulk_mouse_kidney_apol1": "kidney",
    "bulk_retina_batch2": "retina",
    "st_her2_breast_H1": "breast",
    "st_heart_asp": "heart",
    "st_mob_rep12": "brain",
    "visium_dlpfc_151510_500genes": "brain",
}


def is_refused(reference, mix):
    try:
        sa.tl.deconvolve(mix, reference, copy=True)
    except ValueError:
        return True
    return False


def wrong():
    mixtures, rows = {name: cases.read(name)[:400].copy() for name in MIXTURES}, []
    for name, tissue in REFERENCES.items():
        reference = sa.tl.adroit_reference(cases.read(name), "cell_type", copy=True)
        for other, mix in mixtures.items():
            kind = "names one row off" if MIXTURES[other] == tissue else "another tissue"
            if MIXTURES[other] == tissue:
                mix = mix.copy()
                mix.var_names = np.roll(mix.var_names, 1)
            rows.append((kind, other, is_refused(reference, mix)))
    table = pd.DataFrame(rows, columns=["fault", "mixtures", "refused"])
    for by in ("fault", "mixtures"):
        show("Wrong pairings", table.groupby(by)["refused"].agg(pairings="size", refused="sum").astype(str))


def right():
    loads = cases.CASES | field_cases.CASES | other_pairings.CASES | slides.SLIDES
    loads |= further_cases.DEVELOPMENT | further_cases.HELD_OUT
    refused = []
    for name, load in loads.items():
        reference, mix = load()[:2]
        sa.tl.adroit_reference(reference, "cell_type", sample_key="donor")
        refused += [name] * is_refused(reference, mix)
    print(f"\n{len(refused)} of {len(loads)} right pairings are refused: {refused}")


if __name__ == "__main__":
    runs = {run.__name__: run for run in (wrong, right)}
    for section in parse(__doc__, *runs).sections:
        runs[section]()
