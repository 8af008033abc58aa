"""The partly loaded sample to which images and labels are attached."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuebench.datasets import readers
from tissuebench.datasets.errors import InputError
from tissuebench.datasets.source import ReaderOptions


@dataclass(frozen=True, eq=False)
class SampleContext:
    """The input of `ImageLoader` and `LabelLoader`.

    Attributes:
        data: The selected spots.
        path: The sample's file or directory.
        name: The sample's name.
        coords: Coordinates of the selected spots, shape (spots, 2 or 3).
        sections: Section names of the selected spots, shape (spots,).
        all_obs: The metadata of all spots of the file.
        all_coords: Coordinates of all spots of the file, with NaN for a spot without a position.
        options: The user's settings.
    """

    data: AnnData
    path: Path
    name: str
    coords: np.ndarray
    sections: pd.Categorical
    all_obs: pd.DataFrame
    all_coords: np.ndarray
    options: ReaderOptions

    @property
    def section_count(self) -> int:
        """The number of sections among the selected spots."""
        return len(self.sections.categories)

    @property
    def directories(self) -> list[Path]:
        """The directories that hold the sample's files, in search order."""
        return readers.list_sample_directories(self.path)

    def find_sidecar_file(self, name: str) -> Path | None:
        """Search the sample's directories, and then the working directory, for the file `name`."""
        paths = (directory / Path(name).expanduser() for directory in [*self.directories, Path()])
        return next((path for path in paths if path.is_file()), None)

    def check_single_section(self, file: Path) -> None:
        """Check that `file`, an image or a drawing of one section, can apply to the sample.

        Raises:
            InputError: The sample has several sections.
        """
        if self.section_count > 1:
            raise InputError(
                f"{file} shows one section, and {self.path} has {self.section_count}. Use --select COLUMN=SECTION."
            )
