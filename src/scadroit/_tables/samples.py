"""Tell which columns of numbers are samples, and which say something else about the genes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from scadroit._messages import listing, option, warn
from scadroit._tables.header import key

_MIN_GENES = 50  # fewer have no telling distribution
_CELLS_SEEN = 2_000_000
_UNEVEN = 0.3  # as in a log-normal with an SD of 1.7: from here on, a few genes hold most of a column
_COPIES = 0.999  # the only company that annotation has, as with start and end
_FLATTER = 0.6  # annotation has at most this share of the samples' unevenness

# What values cannot tell: the fields of a short featureCounts or Salmon table, and summaries of the samples.
_FIELD = (
    r"(gene)?chr(om|omosome)?|strand|[a-z]*length(bp|kb)?|width|(gene|entrez|ncbi)(gene)?id|entrez(gene)?"
    r"|(row|grand|base)?(totals?|sums?|means?|average|median)"
)
# The ways in which one sample is measured, best first, with the name of their layer.
_UNITS = {
    "expected_?count|num_?reads|est_?counts": "counts",  # RSEM, Salmon, kallisto
    "unstranded": "unstranded",  # STAR, and the GDC's tables made from it
    "(?:read_?|raw_?)?counts?": "counts",
    "stranded_?first": "stranded_first",
    "stranded_?second": "stranded_second",
    "tpm(?:_unstranded)?": "tpm",
    "cpm": "cpm",
    "fpkm(?:_unstranded)?": "fpkm",
    "rpkm": "rpkm",
    "fpkm_uq_unstranded": "fpkm_uq",
    "coverage": "coverage",  # StringTie
}


def are_samples(values: np.ndarray, headers: list[str], all_headers: Iterable[str]) -> np.ndarray:
    """Mask the columns that are expression profiles, and name those that their values rule out."""
    is_located = any(re.fullmatch(r"(gene)?(chr|strand)[a-z]*", key(name)) for name in all_headers)
    field = re.compile(_FIELD + "|(gene)?(start|end)|reference" * is_located)
    samples = np.array([not field.fullmatch(key(name)) for name in headers], bool)
    if len(values) < _MIN_GENES or samples.sum() < 2:
        return samples
    # Over few rows, the share of each would depend on which of the abundant genes are among them.
    seen = values[:: max(1, min(values.size // _CELLS_SEEN, len(values) // 5000)), samples]
    others = np.flatnonzero(samples)[~_are_profiles(seen)]
    if len(others):
        warn(
            f"These columns do not look like expression, and go to .var: {listing(headers[j] for j in others)}. If any "
            "is a sample, list the samples with " + option("samples") + "."
        )
    samples[others] = False
    return samples


def _are_profiles(values: np.ndarray) -> np.ndarray:
    """Rule out the columns that are much flatter than the samples, and more like a flat line than like any of them.

    Likeness is the overlap of two columns' shares (Bhattacharyya's coefficient), so no unit matters.
    """
    known = np.isfinite(values)
    values = np.where(known, values, 0)
    totals = np.abs(values).sum(axis=0)
    roots = np.sqrt(np.abs(values) / np.where(totals > 0, totals, 1))
    flatness = roots.sum(axis=0) / np.sqrt(known.sum(axis=0).clip(min=1))
    likeness = roots.T @ roots
    follows = likeness > flatness[:, None]
    company = follows & follows.T
    # The typical sample is uneven and has company. Zeros do not count here, or a failed library would be the one.
    unevenness = 1 - roots.sum(axis=0) / np.sqrt((values != 0).sum(axis=0).clip(min=1))
    typical = np.argmax(np.where(totals > 0, unevenness, 0).clip(max=_UNEVEN) ** 2 @ company)
    # A gene's span is nearly as uneven as a sample, but it is never zero.
    n_zeros = (known & (values == 0)).sum(axis=0)
    is_gapless = (n_zeros == 0) & (n_zeros[typical] > len(values) / 20)
    profiles = 1 - flatness >= np.where(is_gapless, _UNEVEN + 0.05, min(_UNEVEN, _FLATTER * unevenness[typical]))
    profiles |= (company & (likeness < _COPIES)).sum(axis=1) >= 2
    profiles |= follows[:, profiles].any(axis=1)

    # Signs, flags and sums can be as uneven as a sample.
    is_signed = (values < 0).sum(axis=0) > (values > 0).sum(axis=0) / 4
    is_flag = np.isin(values, (0, 1)).all(axis=0) & (totals > len(values) / 100)
    profiles &= (is_signed == is_signed[typical]) & (is_flag == is_flag[typical])
    largest = np.argmax(totals * profiles)
    if profiles.sum() > 2 and totals.any() and np.allclose(2 * values[:, largest], values @ profiles, rtol=1e-4):
        profiles[largest] = False
    return profiles


def measures(headers: list[str]) -> tuple[list[str], dict[str, list[int]]] | None:
    """Find samples that have several columns each, such as `S1_count` and `S1_FPKM`, or just `TPM` and `FPKM`.

    Gives their names, which is "" for a file of one sample, and their columns for each layer, best first.
    """
    units: dict[str, dict[str, int]] = defaultdict(dict)
    for unit in _UNITS:
        pattern = re.compile(rf"(?:(.+?)[\W_]+)??(?:{unit})|(?:{unit})[\W_]+(.+)", re.IGNORECASE)
        for j, header in enumerate(headers):
            if found := pattern.fullmatch(header):
                units[unit][found[1] or found[2] or ""] = j
    if not units or len(set(headers)) < len(headers):
        return None
    bare = [columns for columns in units.values() if "" in columns]
    names = [""] if bare else list(next(iter(units.values())))
    # Every other column must be about these samples. Numbered ones, as in `TPM` and `TPM.1`, are further samples.
    about = rf"\D*(?:{'|'.join(_UNITS)})\D*" if bare else rf"(.*[\W_])?({'|'.join(map(re.escape, names))})([\W_].*)?"
    if not (bare or len(names) < len(headers)) or not all(re.fullmatch(about, name, re.IGNORECASE) for name in headers):
        return None
    layers: dict[str, list[int]] = {}
    for unit, columns in units.items():
        if columns.keys() >= set(names):
            layers.setdefault(_UNITS[unit], [columns[name] for name in names])
    return names, layers
