"""What the benchmarks share."""

import argparse
import warnings
from pathlib import Path

import anndata as ad
import cases
import numpy as np
import pandas as pd

import scadroit as sa


def parse(description, *sections, **options):
    """Read the command line: the sections to run, the folder of data, and further options as argparse takes them."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if sections:
        parser.add_argument("sections", nargs="*", choices=sections, help="default: all")
    parser.add_argument("--data", type=Path, default=cases.DATA, help="folder of the files that data.md lists")
    for name, settings in options.items():
        parser.add_argument(f"--{name.replace('_', '-')}", **settings)
    arguments = parser.parse_args()
    arguments.sections = getattr(arguments, "sections", None) or list(sections)
    cases.DATA = arguments.data
    warnings.simplefilter("ignore")
    return arguments


def peers(name):
    """Give other tools' scores on `accuracy`, `slides` or `calls`: cases by tools, NaN where one has no result."""
    return pd.read_csv(Path(__file__).parent / "peers" / f"{name}.csv", index_col=0)


def prepared(load):
    """Give a case's reference, already summarised, and its mixtures."""
    reference, mix = load()
    sa.tl.adroit_reference(reference, "cell_type", sample_key="donor")
    return reference, mix


def blind_error(reference, mix, **options):
    """Give the RMSE of a fit that sees only the mixtures' values, gene names and positions."""
    blind = ad.AnnData(
        mix.X, mix.obs[[]], mix.var, obsm={name: mix.obsm[name] for name in mix.obsm.keys() & {"spatial"}}
    )
    sa.tl.deconvolve(blind, reference, fractions=mix.uns.get("fractions", "cells"), **options)
    return cases.rmse(blind.obsm["proportions"], mix)


def groups_of(mix):
    return {name: list(mix.uns["groups"].get(name, [name])) for name in mix.obsm["truth"]}


def grouped(table, mix):
    """Add up types into the columns of the truth."""
    return np.column_stack([table.reindex(columns=types).sum(axis=1) for types in groups_of(mix).values()])


def truth_of(mix):
    truth = mix.obsm["truth"].to_numpy()
    return truth / truth.sum(axis=1, keepdims=True)


def geometric_mean(values):
    return float(np.exp(np.log(np.asarray(values, float)).mean()))


def show(title, table, digits=3):
    """Print a Markdown table."""
    table = table.round(digits).reset_index()
    lines = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    print(f"\n## {title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n", flush=True)
