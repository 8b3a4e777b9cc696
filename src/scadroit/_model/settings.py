"""Every number that the count model takes on trust. An experiment passes other settings, and patches nothing."""

from dataclasses import dataclass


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

    # Denoising
    n_well_measured: int = 1500  # genes from which the covariance between types is learned
    independent_share: float = 0.1  # of that covariance, in which types vary on their own
    low_count_noise: float = 0.6  # extra variance of the root of a count near 1, over that of a large count
    overdispersion_weight: float = 0.4  # of the variation between cells; less than 1, as types share much of it
    twin_min_cells: int = 30  # with fewer, two types can seem the same by chance
    twin_max_gap: float = 25  # squared standard errors between twins, in any one gene

    # Platform
    marker_noise_weight: float = 2.5  # of the reference's sampling variance, as the best of many genes are lucky
    marker_cv: float = 0.35  # what a marker's level may differ by between laboratories
    quarter_weight_rank: float = 6  # a marker of this rank has a quarter of the weight of the best
    platform_degrees: float = 8  # of freedom of the Student-t errors, for genes that one assay hardly captures
    min_platform_variance: float = 0.01  # as between two runs of one assay
    donor_variance: float = 0.02  # of one type's level, which a factor common to all types cannot take up

    # Rows
    profile_cv: float = 0.3  # how far a gene strays from the profiles, before its residuals are seen
    pseudocount: float = 0.2  # a deep row's prior pull away from zero, towards the posterior mean
    captured_share: float = 1 / 3  # of a reference cell's counts, that a cell in a mixture gives at most
    default_cell_counts: float = 1000  # the counts of a cell, where the reference does not tell

    # Adaptation
    adapt_rounds: int = 4
    adapt_cv: float = 0.15  # how far a type's profile differs from the reference's, beyond the platform factor
    adapt_rows_per_type: float = 100  # more rows than this add little weight, as their errors are shared
    sample_values: int = 400_000  # non-zero counts that the model is learned from
    sample_rows: tuple[int, int] = (200, 3000)  # fewest and most rows that those may take
