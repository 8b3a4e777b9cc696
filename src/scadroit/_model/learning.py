"""Learn the count model: from the reference, from the sum of all rows, and then from how the rows vary."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from scadroit._model.adaptation import adapt
from scadroit._model.closure import log_scales
from scadroit._model.components import genes_for_rows, known_components, with_genes
from scadroit._model.count_model import CountModel
from scadroit._model.lookalikes import split_variances
from scadroit._model.markers import (
    best_markers,
    class_weights,
    likeness,
    marker_strengths,
    other_types,
    typical_profile,
)
from scadroit._model.platform import Platform, fit_platform, marker_weights, measured_genes
from scadroit._model.problem import Problem
from scadroit._model.row_variance import row_model, surcharges, variance_inflation
from scadroit._model.sample import Sample
from scadroit._model.settings import Settings, at
from scadroit._model.unknown import Search, split_profiles, with_variants, without_known
from scadroit._reference.cell_sizes import estimated_cell_sizes
from scadroit._reference.profiles import Profiles
from scadroit._reference.selection import top


@dataclass(frozen=True)
class Learned:
    """The count model of one library, and what else was found on the way. Genes are numbered as in the reference."""

    model: CountModel
    genes: np.ndarray
    known_totals: np.ndarray
    """Each gene's total over the rows, without the unknown types."""
    factors: np.ndarray
    """Each gene's platform factor."""
    size_factors: np.ndarray
    """Each type's RNA per cell on this platform, over that on the reference's."""
    scale_variances: np.ndarray
    """Of the log of each type's amounts, through the platform factors that all rows share."""
    split_variances: np.ndarray
    """Of the split of each pair of types: from counting, and from the platform."""
    unknown_markers: list[np.ndarray]
    """For each unknown component, the best first."""


@dataclass(frozen=True)
class _Cohort:
    """The rows, parted into what the known types gave and what the unknown ones did."""

    sample: Sample
    platform: Platform
    known_totals: np.ndarray
    unknown_profiles: np.ndarray
    """Unknown types by all genes, on the mixtures' platform."""
    unknown_shares: np.ndarray
    unknown_markers: list[np.ndarray]


def learn(problem: Problem, settings: Settings) -> Learned:
    """Run the steps of `docs/methods/likelihood.md`."""
    candidates, to_types = known_components(problem, settings)
    profiles = candidates if problem.genes_given else genes_for_rows(problem, candidates, settings)
    alike, molecules = likeness(profiles.shares), to_types @ problem.reference.molecules
    # Of all genes. Half a molecule of the whole reference for each type stands for a gene that it did not see.
    measured = (to_types / 1e6).astype(np.float32) @ problem.reference.cpm
    measured += np.float32(0.5 / molecules.mean())
    measured *= problem.usable
    measured *= measured_genes(problem.gene_totals, measured, settings)
    cohort = _part_cohort(problem, candidates, profiles.genes, measured, alike, settings)
    splits = split_variances(profiles, problem.depth, cohort.platform.variance, settings)

    added = np.setdiff1d(np.concatenate([profiles.genes, *cohort.unknown_markers]), profiles.genes)
    profiles = with_genes(profiles, added, measured[:, added], molecules)
    model, inflation = _first_model(problem, cohort, profiles, to_types, class_weights(alike), settings)
    counts = cohort.sample.counts[:, profiles.genes]
    model, amounts, belief = adapt(model, counts, inflation, problem.n_threads, settings)

    model, amounts = without_known(model, amounts, settings)

    known = amounts[:, model.known].sum(axis=0) + 1e-9
    fitted = (known / known.sum()).astype(np.float32) @ measured
    observed = cohort.known_totals * (fitted.sum() / cohort.known_totals.sum())
    factors = ((observed + 1e-6) / (fitted + 1e-6)).astype(np.float32)
    per_cell, per_read = _scales(
        problem, cohort, amounts, measured, factors, belief * _correlations(alike, settings), settings
    )
    model = with_variants(_rescaled(model, amounts, per_read), amounts, settings)
    component = to_types.argmax(axis=0)
    is_twin = (component[:, None] == component) & ~np.eye(len(component), dtype=bool)
    return Learned(
        model,
        profiles.genes,
        cohort.known_totals,
        factors ** settings.platform_part(cohort.platform.variance),
        (per_read[: len(alike)] / per_cell)[component],
        cohort.platform.scale_variances[component],
        np.where(is_twin, 0.25, splits[:, component][:, :, component]),
        list(compress(cohort.unknown_markers, ~model.known[len(alike) :])),
    )


def _part_cohort(
    problem: Problem,
    candidates: Profiles,
    genes: np.ndarray,
    measured: np.ndarray,
    alike: np.ndarray,
    settings: Settings,
) -> _Cohort:
    """Fit the sum of all rows, and again without the unknown types if there are any."""
    totals, weights = problem.gene_totals * problem.usable, marker_weights(candidates, problem.n_threads, settings)
    platform = fit_platform(totals[candidates.genes], candidates, weights, settings)
    sample = Sample.draw(problem, -np.expm1(-totals[genes] / len(problem.depths)).sum(), settings)

    coverages = measured.sum(axis=1)
    others = other_types(candidates.shares, (class_weights(alike) + platform.cohort).astype(np.float32) / 2)
    n_markers = min(settings.n_search_markers, max(len(candidates.genes) // len(alike) // 2, 4))
    scale_variance = at(settings.search_scale_variance, settings.distrust(platform.variance))
    unknowns = Search(
        sample,
        measured / coverages[:, None] + np.float32(1e-12),
        candidates.genes[best_markers(candidates, others, n_markers, settings)],
        scale_variance * _correlations(alike, settings) + 1 / 3,  # all give way together, by a part not yet known
        platform,
        platform.amounts * coverages / (platform.amounts @ coverages),
        problem.usable & ~problem.technical,
        settings,
    ).find()
    if not unknowns:
        return _Cohort(sample, platform, totals, measured[:0], np.zeros(0), [])

    (known, *profiles), shares = split_profiles(sample, unknowns)
    shares = np.average(shares, axis=0, weights=sample.totals)
    counted = sample.totals.sum() * shares[0]
    platform = fit_platform(counted * known[candidates.genes], candidates, weights, settings)
    scale = totals.sum() * shares[0] / counted
    markers = []
    for unknown, profile in zip(unknowns, profiles, strict=True):
        ceiling = known if unknown.profile is None else measured.max(axis=0)
        scores = np.sqrt(profile) * np.log((profile + 1e-5) / (ceiling + 1e-5)).clip(0) ** 2
        chosen = np.union1d(unknown.genes, np.flatnonzero(top(scores, settings.n_unknown_markers)))
        markers.append(chosen[np.argsort(-scores[chosen])])
    profiles = np.array(profiles) + 0.1 / sample.totals.sum()
    platform = replace(platform, amounts=scale * platform.amounts)
    return _Cohort(sample, platform, scale * counted * known, profiles, shares[1:], markers)


def _first_model(
    problem: Problem, cohort: _Cohort, profiles: Profiles, to_types: np.ndarray, weights: np.ndarray, settings: Settings
) -> tuple[CountModel, np.ndarray]:
    """Put the types on the mixtures' platform, beside the unknown ones. Returns each gene's inflation too."""
    platform, distrust = cohort.platform, settings.distrust(cohort.platform.variance) * settings.correct_platform
    strengths = marker_strengths(profiles, weights)
    amounts = platform.amounts / (1 + distrust * (settings.weak_marker_strength / strengths) ** 8)
    platform = replace(platform, amounts=amounts * platform.amounts.sum() / amounts.sum())
    shares = profiles.shares
    if settings.correct_platform:
        shares = platform.correct(cohort.known_totals[profiles.genes], profiles, settings)

    log_folds = np.log(profiles.shares.max(axis=0) / typical_profile(profiles.shares, weights))
    inflation = variance_inflation(log_folds, problem.technical[profiles.genes], distrust, settings)
    inflation[np.isin(profiles.genes, np.concatenate([[], *cohort.unknown_markers]))] = 1
    leading = np.concatenate([[], *(markers[: settings.n_strict_markers] for markers in cohort.unknown_markers)])
    inflation[np.isin(profiles.genes, leading)] /= settings.unknown_marker_weight if problem.deep else 1
    unknown = cohort.unknown_profiles[:, profiles.genes] * cohort.known_totals.sum() / platform.amounts.sum()
    mean_shares = np.append(platform.cohort * (1 - cohort.unknown_shares.sum()), cohort.unknown_shares)
    rows = row_model(problem, np.vstack([shares, unknown]), profiles.dispersions, mean_shares, inflation, settings)

    cell_sizes = to_types @ estimated_cell_sizes(problem.reference)
    charged = surcharges(strengths, cell_sizes, platform.variance, settings) * (not problem.deep)
    padding = (0, len(unknown))
    to_types, charged = np.pad(to_types, (padding, (0, 0))), np.pad(charged, padding)
    return CountModel(rows, to_types, mean_shares, charged, platform.variance), inflation


def _scales(
    problem: Problem,
    cohort: _Cohort,
    amounts: np.ndarray,
    measured: np.ndarray,
    factors: np.ndarray,
    alike: np.ndarray,
    settings: Settings,
) -> tuple[np.ndarray, np.ndarray]:
    """Give the factors from the known types' amounts to cells, and from all amounts to the rows' own reads."""
    sample, n_unknown = cohort.sample, len(cohort.unknown_shares)
    if not (settings.adapt and settings.correct_platform):
        return np.ones(len(alike)), np.ones(amounts.shape[1])
    distrust, mean = settings.distrust(cohort.platform.variance), amounts[:, : len(alike)].sum(axis=0) + 1e-9
    mean /= mean.sum()

    def fit(known: np.ndarray, unknown: np.ndarray, totals: np.ndarray, variance: float, floor: float) -> np.ndarray:
        prior = settings.unknown_scale_variance * np.eye(amounts.shape[1])
        prior[: len(alike), : len(alike)] = variance * alike
        return log_scales(amounts * np.append(known, unknown), totals, sample.weights, prior, floor, settings)

    # Either the markers or the shared genes mislead about the number of cells, so that moves only part of the way.
    of_markers, of_cells = (
        at(line, distrust) for line in (settings.marker_scale_variance, settings.cell_scale_variance)
    )
    coverages, evening = measured.sum(axis=1), sample.evening.astype(np.float32)
    unknown, totals = mean @ coverages * cohort.unknown_profiles @ evening, sample.counts @ evening + 0.5
    floor = settings.closure_floor if problem.deep else settings.spot_closure_floor
    logs = fit(measured @ (factors * evening), unknown, totals, of_markers + of_cells, floor)
    per_cell = np.exp(logs[: len(alike)] * of_markers / (of_markers + of_cells))

    # Reads outside the usable genes go to each type as far as the usable genes leave room in it.
    usable = min(sample.totals.sum() / sample.depths.sum(), 1)
    outside = np.maximum(1 - usable * coverages / (mean @ coverages), 1e-3)
    outside *= (1 - usable) / (mean @ outside)
    reads, unchanged = (usable * part / (mean @ coverages) + outside for part in (measured @ factors, coverages))
    logs = fit(reads, np.ones(n_unknown), sample.depths, at(settings.read_scale_variance, distrust), 0)
    per_read = np.append(reads / unchanged, np.ones(n_unknown)) * np.exp(logs)
    return per_cell, per_read ** settings.platform_part(cohort.platform.variance)


def _rescaled(model: CountModel, amounts: np.ndarray, scales: np.ndarray) -> CountModel:
    """Make the amounts the rows' own reads."""
    profiles, cohort = (model.rows.profiles / scales[:, None]).astype(np.float32), amounts.sum(axis=0) * scales + 1e-12
    return replace(model, rows=model.rows._replace(profiles=profiles), cohort=cohort / cohort.sum())


def _correlations(alike: np.ndarray, settings: Settings) -> np.ndarray:
    return settings.shared_scale * alike + (1 - settings.shared_scale) * np.eye(len(alike))
