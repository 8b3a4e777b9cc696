"""What the accuracy benchmarks share."""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np

import scadroit as sa


def parse(description, *sections):
    """Read the command line, and make the shared `cases` and `workloads` importable."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", choices=sections, help="default: all")
    parser.add_argument(
        "--shared", type=Path, default=Path(__file__).parents[2] / "shared", help="folder of data and cases"
    )
    arguments = parser.parse_args()
    arguments.sections = arguments.sections or list(sections)
    sys.path.insert(0, str(arguments.shared / "bench"))
    warnings.simplefilter("ignore")
    return arguments


def prepared(load):
    """Give a case's reference, already summarised, and its mixtures."""
    reference, mix = load()
    sa.tl.adroit_reference(reference, "cell_type", sample_key="donor")
    return reference, mix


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
