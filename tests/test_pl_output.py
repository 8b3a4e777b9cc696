import io
import pickle
from itertools import combinations
from xml.etree import ElementTree

import figures
import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scanpy as sc
import toy
from figures import closed  # noqa: F401
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.colors import to_rgb

import scadroit as sa

ODD = ["_hidden", r"$\bad{$ cells", "L2/3 <IT>"]
COLORS = ["#112233", "#aa5500", "#00aa55"]


@pytest.fixture(scope="module")
def odd():
    """Cells and spots whose types have names that Matplotlib and h5ad treat specially."""
    means = toy.profiles(ODD)
    cells, spots = toy.cells(means), toy.mixtures(means, 16)
    cells.uns["cell_type_colors"] = COLORS
    spots.obsm["spatial"], spots.obs["dose"] = figures.grid(4), np.arange(16.0)
    spots.obs["donor"] = spots.obs_names
    with pytest.warns(UserWarning, match="cannot be saved as column names"):
        sa.tl.adroit_reference(cells, "cell_type")
    sa.tl.deconvolve(spots, cells)
    return cells, spots


def saved(figure, kind):
    figure.savefig(buffer := io.BytesIO(), format=kind)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("spatial_pie", {}),
        ("spatial_scatter", {}),
        ("composition", {}),
        ("vs_truth", {}),
        ("jitter", {}),
        ("association", {"formula": "dose", "sample_key": "donor"}),
        ("reference", {}),
    ],
)
def test_names_are_editable_text_as_the_user_wrote_them(odd, name, options):
    figure = np.ravel(getattr(sa.pl, name)(odd[name != "reference"], show=False, **options))[0].figure
    texts = {node.text for node in ElementTree.fromstring(saved(figure, "svg")).iterfind(".//{*}text")}
    assert set(ODD) <= texts
    assert figures.is_unclipped(figure)


def test_a_type_has_its_clusters_colour_in_every_figure(odd):
    spots, expected = odd[1], dict(zip(ODD, map(to_rgb, COLORS), strict=True))
    for ax in [
        sa.pl.spatial_pie(spots, ODD[::-1], min_share=0, show=False),
        sa.pl.spatial_pie(spots, key="truth", min_share=0, show=False),
        sa.pl.spatial_scatter(spots, dominant=True, show=False),
        sa.pl.composition(spots[:5], show=False),
        sa.pl.vs_truth(spots, show=False),
    ]:
        assert figures.legend_colors(ax) == expected


def test_pdf_text_is_truetype_and_other_figures_are_unaffected(odd):
    before = dict(mpl.rcParams)
    _, ax = plt.subplots()
    sa.pl.spatial_pie(odd[1], ax=ax)
    plt.savefig(buffer := io.BytesIO(), format="pdf")
    for pdf in (buffer.getvalue(), saved(pickle.loads(pickle.dumps(ax.figure)), "pdf")):
        assert b"/FontFile2" in pdf
        assert b"/Type3" not in pdf
    assert dict(mpl.rcParams) == before
    assert b"/Type3" in saved(plt.subplots()[0], "pdf")


def test_pages_of_one_pdf_are_written_for_the_fonts_that_it_embeds(odd):
    def pages(figure):
        with PdfPages(buffer := io.BytesIO(), metadata={"CreationDate": None}) as pdf:
            pdf.savefig(figure)
        return buffer.getvalue()

    figure = sa.pl.composition(odd[1], show=False).figure
    ours = pages(figure)
    del figure.savefig
    assert ours == pages(figure)


@pytest.mark.parametrize("own_axes", [False, True])
def test_a_legend_of_46_types_is_whole_and_clear_of_the_map(own_axes):
    names = [f"Neuron type {k}" for k in range(46)]
    adata = figures.slide(figures.grid(7)[:46], np.eye(46), names)
    ax = sa.pl.spatial_pie(adata, ax=plt.subplots()[1] if own_axes else None, show=False)
    assert figures.legend_labels(ax) == names
    assert figures.is_unclipped(ax.figure)
    boxes = [text.get_window_extent() for text in ax.get_legend().get_texts()]
    assert not any(a.overlaps(b) for a, b in combinations([ax.get_window_extent(), *boxes], 2))


def test_guides_stay_off_the_users_next_panel_and_are_not_doubled(odd):
    left, right = plt.subplots(1, 2, figsize=(9, 4))[1]
    wide = figures.slide(figures.grid(4) * [2, 1], np.eye(16), [f"Neuron type {k}" for k in range(16)])
    sa.pl.spatial_pie(wide, ax=left)
    for name in ODD[:2]:
        sa.pl.spatial_scatter(odd[1], name, ax=right)
    assert figures.is_unclipped(left.figure)
    assert not left.get_legend().get_window_extent().overlaps(right.get_window_extent())
    assert left.get_window_extent().width > right.get_window_extent().width / 2
    assert len(right.child_axes) == 1


def test_a_type_without_a_colour_gets_the_one_that_scanpy_gives_its_cluster():
    import scanpy as sc

    cells = toy.cells(toy.profiles(list("ABCDEFGHIJKL")))
    sa.tl.adroit_reference(cells, "cell_type", mask_obs=(cells.obs["cell_type"] != "B").to_numpy())
    mixed = cells[::10].copy()
    sa.tl.deconvolve(mixed, cells, method="nnls", cell_types=["L", "C", "A"], check=False)
    cells.obsm["X_umap"] = np.zeros((cells.n_obs, 2))
    sc.pl.umap(cells, color="cell_type", show=False)
    assert list(sa.get.proportions(mixed).var["color"]) == [cells.uns["cell_type_colors"][k] for k in (11, 2, 0)]


def test_show_follows_scanpy(odd, monkeypatch):
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(True))
    assert sa.pl.composition(odd[1]) is None
    ax = plt.subplots()[1]
    assert sa.pl.composition(odd[1], ax=ax) is ax
    sc.settings.autoshow = False
    try:
        assert sa.pl.composition(odd[1]).get_ylabel() == "Proportion"
    finally:
        sc.settings.autoshow = True
    assert shown == [True]


def test_panels_need_as_many_axes(odd):
    axes = plt.subplots(1, 3)[1]
    assert sa.pl.spatial_scatter(odd[1], ax=axes) == list(axes)
    with pytest.raises(ValueError, match="3 panels, but ax= holds 1"):
        sa.pl.spatial_scatter(odd[1], ax=axes[0])
