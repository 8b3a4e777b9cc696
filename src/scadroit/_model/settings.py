"""Every number that the count model takes on trust. An experiment passes other settings, and patches nothing."""

from dataclasses import dataclass

type Line = tuple[float, float]
"""A value on the reference's own platform, and its rise with the platform's variance or, where said, its root."""


@dataclass(frozen=True)
class Settings:
    """A `cv` is a coefficient of variation, a `variance` is on the natural-log scale, and a `share` is one of RNA."""

    # Steps
    denoise: bool = True
    correct_platform: bool = True
    adapt: bool = True

    # Genes
    n_genes: int = 1500  # that rows are fitted on; more add time and weak genes
    candidates: tuple[int, int] = (400, 5000)  # fewest and most genes to choose those from
    min_counts: float = 8  # in some type of the reference, below which a profile is mostly noise
    ranking_cv: float = 0.15  # the error of any profile, without which abundant genes would lead every ranking
    ranking_background: float = 0.7  # the other types' mean level as noise, since they are in the row too
    skipped_share: float = 0.02  # of the genes that every type expresses; more without counts mean a probe set
    marker_floor: float = 6e-5  # share added to the other types' level, so that barely expressed genes do not lead
    panel_genes: int = 3000  # with fewer genes each has a larger share, and that floor rises in step

    # Denoising
    n_well_measured: int = 1500  # genes from which the covariance between types is learned
    independent_share: float = 0.1  # of that covariance, in which types vary on their own
    low_count_noise: float = 0.6  # extra variance of the root of a count near 1, over that of a large count
    overdispersion_weight: float = 0.4  # of the variation between cells; less than 1, as types share much of it
    twin_min_cells: int = 30  # with fewer, two types can seem the same by chance
    twin_max_gap: float = 25  # squared standard errors between twins, in any one gene

    # The rows to learn from
    sample_values: int = 300_000  # non-zero counts in the fitted genes
    sample_rows: tuple[int, int] = (200, 1000)  # fewest and most rows that those may take
    saturating_depth: float = 3000  # counts, beyond which a deeper row is hardly a more precise one
    shared_error_rows: float = 100  # more rows than this add little weight, as their errors are shared
    min_cohort: int = 4  # rows, below which no majority says what belongs
    n_even_genes: int = 200  # abundant genes that all types share, by which rows are compared
    even_fold: float = 6  # the most that those may differ by between types
    outlier_variance: float = 0.7  # between a row and its cohort in those; another tissue or assay has more
    outlier_fold: float = 4  # times the typical row's

    # Platform
    marker_noise_weight: float = 2.5  # of the reference's sampling variance, as the best of many genes are lucky
    marker_cv: float = 0.35  # what a marker's level may differ by between laboratories
    quarter_weight_pair_rank: float = 6  # a marker of this rank in a pair has a quarter of the weight of the best
    quarter_weight_rank: int = 10  # the same among one type's markers
    nearest_type_weight: float = 0.3  # of the markers against the nearest type, which are weaker
    stray_cv: float = 0.25  # of the types' mean level: what any type may express of a gene on another platform
    platform_degrees: float = 8  # of freedom of the Student-t errors, for genes that one assay hardly captures
    min_platform_variance: float = 0.01  # as between two runs of one assay
    max_platform_variance: float = 2  # beyond it, strong markers still carry across and nothing is trusted less
    donor_variance: float = 0.02  # of one type's level, which a factor common to all types cannot take up
    factor_limit: float = 2  # standard deviations, beyond which a gene's excess is background
    weak_marker_strength: float = 0.7  # log fold, below which a type is held down on another platform

    # Rows
    profile_cv: float = 0.3  # how far a gene strays from the profiles, before its residuals are seen
    pseudocount: float = 0.3  # a deep row's prior pull away from zero, towards the posterior mean
    captured_share: float = 1 / 3  # of a reference cell's counts, that a cell in a mixture gives at most
    default_cell_counts: float = 1000  # the counts of a cell, where the reference does not tell
    small_fold_inflation: float = 3  # of a gene's variance, over its squared log fold: small ones do not carry across
    small_fold: float = 0.2  # squared log fold, added so that the inflation stays finite
    technical_inflation: float = 25  # ribosomal proteins follow the assay together, and would pass for a type
    surcharge: float = 0.11  # on a spot's RNA from cells of the mean size, if the genes hold no markers
    surcharge_strength: float = 1.5  # log fold of the typical type's markers, at which the surcharge is halved
    surcharge_variance: float = 0.2  # of the platform, at which the surcharge reaches half
    surcharge_limit: float = 3  # times that, for small cells

    # Adaptation
    adapt_rounds: int = 5
    adapt_steps: int = 3  # of conjugate gradients in each round
    type_variance: Line = (0.03, 0.12)  # of one type's level of a gene, beyond the platform factor
    unknown_variance: float = 0.3  # the same for an unknown type, whose first profile is rough
    factor_freedom: float = 0.05  # of the platform variance, by which a factor may move on from the sum of all rows
    half_presence: float = 0.05  # the share at which a type adapts half as freely as a common one
    share_cv: float = 0.2  # error of an estimate; differences between rows must exceed it to be learned from
    half_belief_rows: float = 10  # with this many rows, adaptation is half as free
    adapt_rows_per_type: float = 100  # more rows than this add little weight, as their errors are shared
    spread_rows: float = 1  # the weight of all genes' mean variance, beside a gene's own rows

    # Scales
    marker_scale_variance: Line = (0.01, 0.2)  # of a type's amount, as its markers give it
    cell_scale_variance: Line = (0.25, 0.02)  # of the RNA that a cell has in the genes that all types share
    read_scale_variance: Line = (0.01, 0.8)  # of a type's reads, which a few abundant genes decide
    unknown_scale_variance: float = 0.1
    shared_scale: float = 0.85  # the part of those that look-alikes have in common
    closure_floor: float = 0.002  # least variance of a row's total, as donors differ
    spot_closure_floor: float = 0.02  # the same for spots, which hold RNA from outside any cell
    closure_row_noise: float = 0.05  # error of a row's total, relative to that of one type's share

    # Unknown types
    max_unknowns: int = 3
    n_search_markers: int = 24  # for each known type, of which the cleaner half show the gap
    n_strict_markers: int = 8  # the best of those, which must show it too
    search_scale_variance: Line = (0.05, 0.3)  # of a known type's amount, as its markers give it
    foreign_fold: float = 1.3  # over what known types supply, for a gene to be in excess
    foreign_spread: float = 1.1  # standard deviations of the platform, on top of that
    n_foreign_genes: int = 200  # the most that are sorted into groups
    n_groups: int = 8  # that are tried
    group_correlation: float = 0.6  # relative to the highest, for a gene to join a group
    min_group_genes: Line = (2, 8)  # times the evidence, by the root; fewer are mostly a state of a known type
    empty_quantile: float = 0.1  # of the rows, which are taken to lack the unknown type
    floor_log_fold: Line = (0.3, 3.5)  # over what known types supply, beyond which even those rows hold some
    min_gain: Line = (8, 56)  # in twice the log-likelihood; by the root. Far above chance, as rows share their errors
    gain_rows: float = 8  # added to the rows, as a small cohort cannot gain much however clear its gap
    few_rows: float = 22  # with this many, twice the novelty is needed: one odd sample makes a group
    few_genes: float = 200  # with this many, twice the gain is needed: a panel's total is no measure of RNA
    min_contrast: Line = (0.15, 0.37)  # by the root: the part of the genes' level in rich rows that poor rows lack
    shared_noise: float = 0.1  # variance of a row's marker total; beyond it the noise is of counting, and averages out
    variant_echo: Line = (0.85, -0.15)  # a known type's contrast over a group's, above which that is its variant
    unknown_marker_weight: float = 16  # of its best genes in a deep row, where all genes would else weigh the same
    held_quantile: float = 0.08  # of a known type's markers, that an unknown type is taken not to express
    host_share: float = 0.5  # of the known RNA around a component; a type with more, mostly there, is its host
    host_enrichment: float = 2  # over its share elsewhere
    half_echo: float = 0.5  # at which a group's novelty counts half
    novel_fold: Line = (2.5, 2.5)  # over the known types, for a gene to speak for a new one
    min_novelty: Line = (0.012, 0.055)  # needed beside a gap
    sure_novelty: Line = (0.2, 4)  # enough without one, and half of it with a weak one, as for haemoglobin or a hormone
    steady_novelty: Line = (0.05, 4)  # needed if the rows do not differ
    steady_variance: float = 0.2  # of the platform, at which half of a gap in the sum of all rows is believed
    min_unknown_share: Line = (0.008, 0.27)  # of all rows' RNA
    n_unknown_markers: int = 60  # added to the fitted genes for each unknown type

    # Judging a result
    split_variance: float = 3.5  # of the split of a pair with one strong marker, for each unit of platform variance
    n_support_markers: int = 20
    support_fold: float = 2  # over the other types, for a gene to count as a marker
    min_support: float = 0.35  # below it, a type's markers contradict its share
    needed_support: Line = (0, 0.2)  # over all types, or the reference is refused; the worse the fit, the more
    min_needed_support: float = 0.4
    needed_correlation: Line = (0.1, 0.07)  # of the genes' levels, which misplaced names do not reach

    # Intervals. The likelihood treats genes as independent, and these weights make up for that.
    spot_counting_factor: float = 4  # on the variance that the likelihood's curvature gives
    bulk_counting_factor: float = 3
    share_floor: float = 0.004  # variance that is spread over the types, whatever their shares
    one_cell_floor: float = 0.11  # the same in a spot of one cell; it falls with more cells
    scale_variance: Line = (0.05, 0.1)  # of every type's scale
    platform_fit_weight: float = 0.15  # of the variance of a type's amount in the sum of all rows
    cell_weight: float = 0.15  # of the variance of RNA between a spot's few cells
    donor_weight: float = 0.5  # of the variance of RNA per cell between the reference's donors
    default_donor_cv: float = 0.15  # in its place, for a reference of one donor

    def distrust(self, platform_variance: float) -> float:
        """Give the platform variance, as far as it lowers trust in the reference."""
        return min(platform_variance, self.max_platform_variance)

    def platform_part(self, platform_variance: float) -> float:
        """Give the part of a difference from the reference that is the platform's, and no donor's."""
        return platform_variance / (platform_variance + self.donor_variance)

    def tempering(self, n_rows: float) -> float:
        """Give the number of rows that count as one."""
        return 1 + n_rows / self.shared_error_rows


def at(line: Line, platform_variance: float) -> float:
    """Give a setting's value at this platform variance."""
    return line[0] + line[1] * platform_variance
