"""Find what the mixtures hold and the reference lacks: a patient's tumour, fat, red cells.

A group of genes that the known types cannot supply, and that rise and fall together, gives each row a score `s`. It
stands for a type of its own if the known types' markers make room for it. With `known[i, k]` the share of row `i` that
type `k`'s markers show, the fit

    1 = sum over k of c[k] * known[i, k] + gap * s[i]

then improves, and `gap * s` is the new type's share. If the group is a known type's own variant, that type's markers
rise with it, `c[k]` takes it up, and adaptation later gives the genes to that type.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scadroit._model.count_model import CountModel
from scadroit._model.nnls import solve_one_nonnegative
from scadroit._model.platform import Platform
from scadroit._model.sample import Sample
from scadroit._model.settings import Settings, at


@dataclass(frozen=True)
class Unknown:
    """A type that the reference lacks."""

    genes: np.ndarray
    """Those that gave it away."""
    shares: np.ndarray
    """Of each sampled row's RNA."""
    profile: np.ndarray | None = None
    """Its shares of the genes, if those do not follow from how the rows differ."""


@dataclass(frozen=True)
class Search:
    """The sampled rows beside the known types. A share is one of the RNA in usable genes."""

    sample: Sample
    profiles: np.ndarray
    """Types by all genes."""
    markers: np.ndarray
    """Types by their best genes."""
    scale_prior: np.ndarray
    """Covariance of the `c`."""
    platform: Platform
    cohort: np.ndarray
    telling: np.ndarray
    """Mask of the genes that may give an unknown type away."""
    settings: Settings

    def find(self) -> list[Unknown]:
        """Give the unknown types that vary between rows or, failing that, the one that does not."""
        return list(self._varying()) or list(self._steady())

    def _varying(self) -> Iterator[Unknown]:
        sample, settings, n_rows = self.sample, self.settings, len(self.sample)
        accepted, clean = np.zeros((n_rows, 0)), np.ones(self.markers.shape, bool)
        best_only = np.arange(self.markers.shape[1]) < settings.n_strict_markers
        for genes, shares, scores in self._groups() if n_rows > 2 else ():
            if any(np.corrcoef(scores, other)[0, 1] > settings.group_correlation for other in accepted.T):
                continue
            pools = np.stack([scores, np.exp(-4 * scores)]) * sample.weights
            pools /= pools.sum(axis=1, keepdims=True)
            (rich, poor), (markers_rich, markers_poor) = pools @ shares, np.tensordot(pools, self._marker_shares, 1)
            # The new type expresses some known markers too. Those that rise least with it show the whole gap.
            lift = (markers_rich + 0.3 * self._marker_means) / (markers_poor + 0.3 * self._marker_means)
            cleaner = clean & (lift <= np.median(lift, axis=1, keepdims=True))
            cleaner = np.where(cleaner.any(axis=1, keepdims=True), cleaner, clean)
            gap, gain = self._gap(cleaner, accepted, scores)
            gain = (gain / 2 + self._gap(best_only, accepted, scores)[1]) * (1 + settings.gain_rows / n_rows)
            excess = np.maximum(rich - poor, 0)
            share = min(gap + (1 - gap) * excess.sum(), 1)

            contrast, doubt = 1 - np.median(poor / rich), min(self.platform.variance, 1)
            rising = np.median((markers_rich - markers_poor) / self._marker_means, axis=1) * self._cohort_shares
            echoes = 1 - np.median((markers_poor + 1e-9) / (markers_rich + 1e-9), axis=1)
            echo = np.max(echoes * (rising > 0.1 * max(gap, 0.02))) / max(contrast, 0.1)
            is_variant = echo > at(settings.variant_echo, doubt)
            # Rows are called rich by their own counts, so chance alone gives them an excess of one count.
            chance = rich / rich.sum() * sample.one_count + 2 * np.sqrt(rich * (pools[0] ** 2 @ (1 / sample.totals)))
            certain = np.maximum(excess - chance, 0)
            novelty = _novelty(certain, max(share, 0.02), self._ceiling[genes] * at(settings.novel_fold, doubt)).sum()
            novelty /= 1 + (echo / settings.half_echo) ** 6
            evidence = gain / (at(settings.min_gain, np.sqrt(doubt)) * (1 + settings.few_genes / self.telling.sum()))
            makes_room = (
                evidence > 1
                and evidence * novelty > at(settings.min_novelty, doubt) * (1 + settings.few_rows / n_rows)
                and contrast > at(settings.min_contrast, np.sqrt(doubt))
                and len(genes) * evidence >= at(settings.min_group_genes, np.sqrt(doubt))
            )
            sureness = novelty / at(settings.sure_novelty, self.platform.variance)
            stands_alone = sureness + min(evidence, 0.5) > 1 and len(genes) >= 2
            # What only a few spots hold is mostly a passing state. A few whole samples are another matter.
            matters = share * scores.mean() > at(settings.min_unknown_share, min(doubt, 0.1)) or (
                stands_alone and makes_room
            )
            if (makes_room or stands_alone) and matters and not is_variant:
                yield Unknown(genes, np.minimum(share * scores, 1))
                accepted, clean = np.column_stack([accepted, scores]), cleaner
                if accepted.shape[1] == settings.max_unknowns:
                    return

    def _groups(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Give each group's genes, their shares of the rows, and scores that are 1 in a typical rich row."""
        sample, settings, mean = self.sample, self.settings, self.sample.mean
        variance = sample.variance()
        plausible = settings.foreign_fold * np.exp(settings.foreign_spread * np.sqrt(self._distrust))
        surplus = np.log((mean + variance / mean) / (self._ceiling * plausible + 1e-30)).clip(0, 5)
        priority = self.telling * surplus * mean * (variance > 0)
        genes = np.argsort(-priority)[: min(settings.n_foreign_genes, np.count_nonzero(priority))]
        if len(genes) < 2:
            return
        shares, weights, waiting = sample.shares(genes), np.sqrt(surplus[genes]), priority[genes]
        noise = np.sqrt(mean[genes] * sample.one_count + 0.1 * mean[genes] ** 2 + variance[genes])
        scaled = (shares - mean[genes]) / noise * np.sqrt(sample.weights[:, None] / len(sample))
        correlations = scaled.T @ scaled
        np.fill_diagonal(correlations, 0)
        np.fill_diagonal(correlations, correlations.max(axis=1).clip(0.01))
        for _ in range(settings.n_groups):
            if not waiting.any():
                return
            seed = waiting.argmax()
            near = correlations[seed] / correlations[seed].max()
            loadings = correlations @ ((near > settings.group_correlation) * near**2 * weights)
            group = loadings > settings.group_correlation * loadings.max()
            waiting[group] = waiting[seed] = 0
            gains = (loadings**2 * weights / noise)[group]
            scores = shares[:, group] @ gains
            # The poorest rows are taken to hold none, unless they have more than any platform could give.
            most = self._ceiling[genes[group]] @ gains * np.exp(at(settings.floor_log_fold, self._distrust))
            scores = np.maximum(scores - min(np.quantile(scores, settings.empty_quantile), most), 0)
            if group.sum() > 1 and scores.std() > 0.25 * scores.mean():
                yield genes[group], shares[:, group], scores / np.average(scores, weights=scores * sample.weights)

    def _gap(self, markers: np.ndarray, accepted: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
        """Give the gap, and how far it lowers twice the negative log-likelihood."""
        known = self._relative_amounts(markers) * self._cohort_shares / self._evened_totals[:, None]
        design = np.column_stack([known, accepted, scores])
        noise = self._fill_rows(design, self.settings.tempering(len(design)))[2]
        tempering = self.settings.tempering(len(design) * min(self.settings.shared_noise / noise, 1))
        loss = self._fill_rows(design[:, :-1], tempering)[1]
        coefficients, new_loss, _ = self._fill_rows(design, tempering)
        gain = max(loss - new_loss, 0)
        return coefficients[-1] * gain / (gain + 1), gain

    def _fill_rows(self, design: np.ndarray, tempering: float) -> tuple[np.ndarray, float, float]:
        """Regress 1 on the design, with the noise learned from the residuals."""
        n_types, n_rows = len(self.cohort), len(design)
        weighted = design.T * (self.sample.weights / tempering)
        gram, sums, prior = weighted @ design, weighted.sum(axis=1), np.eye(design.shape[1])
        prior[:n_types, :n_types], centre = self._scale_precision, np.arange(len(gram)) < n_types
        noise = 0.01
        for _ in range(3):
            fit = solve_one_nonnegative(gram / noise + prior, sums / noise + prior @ centre)
            squares = max(n_rows / tempering - 2 * fit @ sums + fit @ gram @ fit, 0)
            noise = (squares * tempering + 0.02) / (n_rows + 2) + self.settings.closure_floor
        return (
            fit,
            squares / noise + (fit - centre) @ prior @ (fit - centre) + n_rows / tempering * np.log(noise),
            noise,
        )

    def _steady(self) -> Iterator[Unknown]:
        """Without differences between rows, only a platform much like the reference's can show the gap."""
        mean, variance, settings = self.sample.mean, self.platform.variance, self.settings
        known = np.minimum(self.cohort, self._marker_amounts).astype(np.float32) @ self.profiles
        limits = known * np.exp(2.5 * np.sqrt(variance + settings.donor_variance)) * 2
        limits += 4 * np.sqrt(limits / self.sample.totals.sum()) + 2 / self.sample.totals.sum()
        genes = np.flatnonzero(self.telling & (mean > limits))
        excess = (mean - known)[genes]
        trust = 1 / (1 + (variance / settings.steady_variance) ** 2)
        share = min(excess.sum() + trust * max(1 - known.sum() - excess.sum(), 0), 0.99)
        if len(genes) < 3 or share < at(settings.min_unknown_share, 0.1):
            return
        novelty = _novelty(excess, share, self.profiles[:, genes].max(axis=0) * at(settings.novel_fold, 1))
        # Any one gene may be a quirk of a donor or a platform.
        if novelty.sum() - novelty.max() > at(settings.steady_novelty, variance):
            profile = np.maximum(mean - known, 0.05 * share * mean)
            yield Unknown(genes, np.full(len(self.sample), share), _with_markers(profile, genes, excess / share))

    def _relative_amounts(self, markers: np.ndarray | bool) -> np.ndarray:
        """Give, rows by types, the level of these markers over their mean level."""
        weights = markers / (self._marker_means + 3 * self.sample.one_count + 1e-6)
        weights /= (weights * self._marker_means).sum(axis=1, keepdims=True)
        return np.einsum("ikg,kg->ik", self._marker_shares, weights.astype(np.float32))

    @cached_property
    def _ceiling(self) -> np.ndarray:
        """What the known types supply of each gene, in the rows that have the gene."""
        amounts = np.minimum(self._relative_amounts(True) * self._marker_amounts, 1) + 1e-9
        supplied = self.sample.pool(amounts) * np.average(amounts, 0, self.sample.weights)[:, None].astype(np.float32)
        return np.maximum((supplied * self.profiles).sum(axis=0) / self.sample.mean, 0.1 * self.profiles.max(axis=0))

    @cached_property
    def _marker_shares(self) -> np.ndarray:
        return self.sample.shares(self.markers.ravel()).reshape(-1, *self.markers.shape)

    @cached_property
    def _marker_means(self) -> np.ndarray:
        return self.sample.mean[self.markers]

    @cached_property
    def _marker_amounts(self) -> np.ndarray:
        return np.median(self._marker_means / np.take_along_axis(self.profiles, self.markers, 1), axis=1).clip(max=1)

    @cached_property
    def _evened_totals(self) -> np.ndarray:
        totals = self.sample.counts @ self.sample.evening / self.sample.totals + 1e-9
        return totals / np.average(totals, weights=self.sample.weights)

    @cached_property
    def _cohort_shares(self) -> np.ndarray:
        """Each type's mean share of the evened totals."""
        cohort = self.cohort.astype(np.float32)
        shares = cohort * (self.profiles @ (self.sample.evening * self.sample.mean / (cohort @ self.profiles + 1e-12)))
        return shares / shares.sum()

    @cached_property
    def _scale_precision(self) -> np.ndarray:
        return np.linalg.inv(self.scale_prior)

    @property
    def _distrust(self) -> float:
        return self.settings.distrust(self.platform.variance)


def split_profiles(sample: Sample, unknowns: list[Unknown]) -> tuple[np.ndarray, np.ndarray]:
    """Give the mean profile of all known types and then of each unknown one, and the rows' shares of those."""
    shares = np.column_stack([unknown.shares for unknown in unknowns])
    shares /= np.maximum(1.001 * shares.sum(axis=1, keepdims=True), 1)
    shares = np.column_stack([1 - shares.sum(axis=1), shares])
    if (steady := unknowns[0].profile) is not None:
        known = np.maximum(sample.mean - shares[0, 1] * steady, 0) / shares[0, 0]
        return np.stack([known, steady]), shares
    # One pool of rows rich in each, from which the pure profiles are extrapolated.
    row_weights = np.column_stack([shares[:, 0] ** 6, shares[:, 1:] ** 2])
    pools, weighted = sample.pool(row_weights), row_weights.T * sample.weights
    contents = weighted @ shares / weighted.sum(axis=1, keepdims=True)
    profiles = np.maximum(np.linalg.pinv(contents, 1e-3) @ pools, 0.05 * pools)
    profiles[0] = np.maximum(profiles[0], 0.2 * pools[0])
    for profile, unknown in zip(profiles[1:], unknowns, strict=True):
        profile[:] = _with_markers(profile, unknown.genes, profile[unknown.genes])
    return profiles, shares


def without_known(model: CountModel, amounts: np.ndarray, settings: Settings) -> tuple[CountModel, np.ndarray]:
    """Take out of each unknown profile as much of each known type as nearly all of that type's markers show."""
    known, unknown = model.rows.profiles[model.known], model.rows.profiles[~model.known]
    if not len(unknown):
        return model, amounts
    markers = np.argsort(-known / (known.sum(axis=0) + 1e-4), axis=1)[:, : settings.n_support_markers]
    ratios = unknown[:, markers] / np.take_along_axis(known, markers, axis=1)
    held = np.quantile(ratios, settings.held_quantile, axis=2)
    # Look-alikes show the same RNA, which must not be taken out twice.
    held *= np.median(
        held[:, :, None] * np.take_along_axis(known, markers, axis=1) / (held @ known)[:, markers], axis=2
    )
    pure = np.maximum(unknown - held @ known, 0.05 * unknown)
    kept = pure.sum(axis=1) / unknown.sum(axis=1)
    profiles = np.vstack([known, pure / kept[:, None]], dtype=np.float32)
    amounts = np.hstack([amounts[:, model.known] + amounts[:, ~model.known] @ held, amounts[:, ~model.known] * kept])
    return replace(model, rows=model.rows._replace(profiles=profiles)), amounts


def with_variants(model: CountModel, amounts: np.ndarray, settings: Settings) -> CountModel:
    """Report a learned component as the known type that it never comes without, of which it is a state."""
    shares, to_types = amounts / (amounts.sum(axis=1, keepdims=True) + 1e-9), model.to_types.copy()
    for component in np.flatnonzero(~model.known):
        own = shares[:, component]
        rich, poor = np.stack([own**2, (1 - own) ** 6]) @ shares[:, model.known] + 1e-12
        rich, poor, host = rich / rich.sum(), poor / poor.sum(), rich.argmax()
        if rich[host] > max(settings.host_share, settings.host_enrichment * poor[host]):
            to_types[component] = to_types[host]
    return replace(model, to_types=to_types)


def _with_markers(profile: np.ndarray, genes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Set some genes' shares, and scale the others to fill what is left."""
    result = profile * max(1 - shares.sum(), 1e-3) / (profile.sum() - profile[genes].sum() + 1e-12)
    result[genes] = shares
    return result


def _novelty(excess: np.ndarray, share: float, ceiling: np.ndarray) -> np.ndarray:
    """Give each gene's share of the new type, times the log of how far that lies above what known types have."""
    return excess / share * np.log(np.maximum(excess / share / ceiling, 1))
