"""Where the fitted rows lie, and what they are expected to have from their neighbours."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scadroit._inputs.labels import encode
from scadroit._model.call_settings import CallSettings
from scadroit._model.calls import sample_of
from scadroit._model.spill import expected_spill
from scadroit._spatial.elements import all_positions
from scadroit._spatial.libraries import own_library_key
from scadroit._spatial.slides import read_positions
from scadroit._storage.models import FittedMixtures
from scadroit._storage.results import Result


@dataclass(frozen=True)
class Neighbourhood:
    """The places of all the object's rows."""

    positions: np.ndarray | None
    slides: np.ndarray

    @classmethod
    def read(cls, result: Result, spatial_key: str | None, library_key: str | None) -> Neighbourhood:
        """Find coordinates and slides. Under the default key, there need be none."""
        target, slides = result.target, np.zeros(result.target.adata.n_obs, np.intp)
        if spatial_key is None:
            return cls(None, slides)
        positions = all_positions(target) if spatial_key == "spatial" else read_positions(target, spatial_key, None)
        if column := library_key or own_library_key(target):
            slides = encode(target.obs_column(column, "library_key"))[0]
        return cls(None if positions is None else positions[:, :3], slides)

    def survey(
        self, fit: FittedMixtures, library: np.ndarray, settings: CallSettings, n_threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give which of a library's rows to learn from, and its spill-over by types and then unknown ones."""
        index, depths = fit.rows.index[library], fit.depths[library]
        sample = sample_of(depths, (fit.rna @ np.arange(fit.rna.shape[1], dtype=float))[library], settings)
        shape = len(library), fit.rna.shape[1] + 1
        if self.positions is None:
            return sample, np.zeros(shape, np.float16)
        rna = np.empty(shape, np.float32)
        rna[:, -1] = fit.unexplained[library]
        for k in range(fit.rna.shape[1]):  # by column, which spares a copy of the table
            rna[:, k] = fit.rna[library, k] * (1 - rna[:, -1])
        places = self.positions[index], self.slides[index]
        return sample, expected_spill(*places, depths, rna, sample, settings, n_threads)
