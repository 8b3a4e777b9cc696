"""The name and colour under which each type of a result is shown."""

from scadroit._inputs.colors import for_drawing
from scadroit._inputs.containers import tables_of
from scadroit._storage.formats import REFERENCE, RESULT, loaded, stored_keys
from scadroit._storage.results import Result


def appearance(result: Result) -> tuple[list[str], list[str]]:
    """Give labels and colours. A table with no record, such as the truth, borrows those of its types' namesakes."""
    known: dict[str, tuple[str, str]] = {}
    if not result.record:
        for adata in [*tables_of(result.target.container).values(), result.target.adata]:
            for key in stored_keys(adata, REFERENCE) + stored_keys(adata, RESULT):
                fields = [loaded(adata.uns[key].get(field, ())) for field in ("cell_types", "labels", "colors")]
                for name, label, color in zip(*fields, strict=False):
                    known[name] = known[label] = (label, color)
    pairs = [known.get(name, (result.labels[name], result.colors[name])) for name in result.proportions.columns]
    return [str(label) for label, _ in pairs], for_drawing(str(color) for _, color in pairs)
