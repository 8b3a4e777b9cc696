"""More pairings of a reference with mixtures from another laboratory. No other tool was run on them."""

import cases as c
import field_cases as f
import further_cases as further
import numpy as np
from cases import case, read, relabel

SORTED = {"Bcells": ["B cells"], "Tcells": ["T cells CD4", "T cells CD8"], "Monocytes": ["Monocytes"]}
BRAIN = {"Neuron": f.CORTEX_NEURONS, "Oligodendrocyte": ["Oligodendrocyte", "OPC"]}
EXOCRINE = {"acinar": ["acinar"], "ductal": ["ductal"], "PSC": ["activated_stellate", "quiescent_stellate"]}
TUMOUR = {
    "acinar": ["Acinar_cells"],
    "ductal": [
        "Ductal_APOL1_high-hypoxic",
        "Ductal_CRISP3_high-centroacinar_like",
        "Ductal_MHC_Class_II",
        "Ductal_terminal_ductal_like",
    ],
    "endothelial": ["Endothelial_cells"],
    "macrophage": ["Macrophages_A", "Macrophages_B", "Monocytes"],
}
BREAST = {"B": ["B-cells", "Plasmablasts"], "T": ["T-cells"]} | c.same("Myeloid", "Endothelial", "PVL")
NODE = {
    "B": ["B", "B_Plasma"],
    "T": ["T_CD4", "T_CD8", "NK", "ILC"],
    "Myeloid": ["Monocytes", "Macrophages", "DC"],
    "Endothelial": ["Endo"],
    "PVL": ["VSMC"],
}


def sorted_blood(reference, groups, seed, n):
    types = {name: [fine for part in parts for fine in groups.get(part, [part])] for name, parts in SORTED.items()}
    return case(lambda: (read(reference), f.blend(f.sorted_blood("Granulocytes"), seed, n)), types)


def nuclei():
    return f.cells_from("allen_human_cortex_profiles", 8000, 60)


def thinned(cells, depth):
    """Bring full-length reads to the depth of droplets."""
    cells, totals = cells.copy(), np.repeat(np.ravel(cells.X.sum(1)), np.diff(cells.X.indptr))
    cells.X.data = np.random.RandomState(1).poisson(cells.X.data * depth / totals).astype("float32")
    cells.X.eliminate_zeros()
    cells.obs["donor"] = "one"
    return cells


def brain(depth):
    return nuclei(), thinned(read("darmanis_brain_ref"), depth)


def exocrine():
    return read("baron_pancreas_human"), thinned(relabel(read("segerstolpe_exocrine_ref"), c.same(*EXOCRINE)), 8000)


CASES = {
    "other_retina": case(lambda: (f.cells_from("retina_profiles_batch2"), read("bulk_retina_batch1"))),
    "other_sorted_blood_pbmc3k": sorted_blood("pbmc3k", c.PBMC3K_GROUPS, 51, 36),
    "other_sorted_blood_node": sorted_blood("lymphnode_ref", f.NODE_GROUPS, 52, 12),
    "other_sorted_blood_kang": sorted_blood("kang_pbmc_8donors", further.KANG_GROUPS, 53, 20),
    "other_sorted_brain_few": case(lambda: (read("darmanis_brain_ref"), f.blend(f.sorted_brain(), 54, 5))),
    "other_sorted_brain_nuclei_few": case(lambda: (nuclei(), f.blend(f.sorted_brain(), 55, 5)), BRAIN),
    "other_monaco_node": case(lambda: (read("lymphnode_ref"), c.monaco()), f.NODE_GROUPS),
    "other_finotello_zheng": case(
        lambda: (read("zheng_sorted_pbmc"), further.without_dc(c.finotello())), c.ZHENG_GROUPS
    ),
    "other_hoek_node": case(lambda: (read("lymphnode_ref"), read("bulk_hoek_pbmc")), c.with_t_cells(f.NODE_GROUPS)),
    "other_brain": case(lambda: further.cohort(brain(4000), 56, 0.5), BRAIN),
    "other_exocrine": case(lambda: further.cohort(exocrine(), 57, 0.5), EXOCRINE),
    "other_breast_node": case(
        lambda: further.cohort((read("lymphnode_ref"), relabel(read("wu_breast_ref"), BREAST)), 58, 0.5), NODE
    ),
    "other_spots_brain": case(lambda: further.dense_spots(brain(2000), 59), BRAIN),
    "other_spots_exocrine": case(lambda: c.spots(exocrine(), 60, keep=0.15), EXOCRINE),
    "other_spots_node_breast": case(
        lambda: c.spots((read("wu_breast_ref"), relabel(read("lymphnode_ref"), NODE)), 61, keep=0.15), BREAST
    ),
    "other_spots_pancreas_tumour": case(
        lambda: c.spots((read("pdac_ref"), relabel(read("baron_pancreas_human"), c.same(*TUMOUR))), 62, keep=0.15),
        TUMOUR,
    ),
}
