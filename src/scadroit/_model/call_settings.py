"""Every number that calls and purification take on trust."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CallSettings:
    """A `share` is one of RNA, and a `weight` is the number of rows or counts that a prior is worth."""

    # Evidence
    count_power: float = 0.65  # genes are transcribed in bursts, so a gene's tenth count says less than its first
    variance_power: float = 0.5  # of a gene's weight in the fit; the line above has done part of that job
    evidence: float = 1.1  # what a damped count is worth, against the prior
    saturation: float = 190  # damped counts at which cells' own differences from their type match counting noise
    doubt: float = 0.65  # added to the posterior's temperature, for errors in profiles and labels that no row reveals
    doubt_counts: float = 14  # damped counts at which half of that applies
    ambient_share: float = 0.05  # of the library's mean in every row, so that no stray count rules a type out

    # Hypotheses
    splits: tuple[float, ...] = (0.28, 0.72)  # the shares that one cell of a doublet may have
    size_spread: float = 0.8  # of the log ratio of two cells' RNA, around that of their types
    n_anchors: int = 2  # types that are tried with every partner; all pairs would take quadratic time
    doublet_rate: float = 0.2  # before the rows are seen
    doublet_weight: float = 100  # rows
    crowded_share: float = 0.25  # beyond its two largest types, in a typical row of many cells
    crowded_depth: float = 2000  # below which noise alone can spread a row's shares that far

    # Learning from the rows
    rounds: int = 3  # more let a type drift away from what the reference means by it
    sample_rows: int = 10_000  # which hold a hundred cells of a type that makes up 1%
    profile_weight: float = 2  # counts of a gene, divided by the platform variance plus the next
    donor_variance: float = 0.1  # of a gene's log level within a type, on one platform
    size_weight: float = 3  # cells by which a type's size is drawn to that of all
    class_confusion: float = 0.08  # types that are mistaken for each other more often form a coarse class

    # Spill-over
    n_neighbours: int = 6  # as many as touch a cell in a sheet
    reach: float = 1.5  # median distances to the nearest cell, at which spill-over has fallen by 1 / e
    heavy_spill: float = 3  # times the expected spill-over, where a border was drawn through a neighbour
    heavy_spill_rate: float = 0.3  # of the singlets
    max_spill_share: float = 0.5  # beyond which the cell would be its neighbour

    # Purification
    purify_rounds: int = 4  # of learning the profiles; more change little
    purify_steps: int = 8  # of EM for a row's three parts
    purify_profile_weight: float = 5  # counts of a gene in a type
    background_weight: float = 10  # counts by which a row's background is drawn to its expected share
    split_weight: float = 10  # counts by which a doublet is drawn to equal parts
    min_count: float = 0.3  # what is left of a count below this is dropped, or the gene would still count as detected
    purify_ambient_share: float = 0.02  # expected in a row without neighbours
    reference_floor: float = 0.05  # of a gene's mean over types, as a zero in the reference may be one by chance
