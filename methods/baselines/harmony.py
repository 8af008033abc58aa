"""Harmony (Korsunsky et al. 2019): non-spatial batch correction, through the package harmonypy."""

from tissuebench.methods.baselines.single_cell import PCAMethod
from tissuebench.methods.blocks.harmony import run_harmony
from tissuebench.methods.interface import Task


class Harmony(PCAMethod):
    """Corrects Seurat's principal components, with the sections as batches."""

    name = "harmony"
    kind = "package"
    needs = ("sections",)
    clustering = "leiden"
    batch_correction = False
    citation = "Korsunsky et al., Nature Methods 2019"

    def fit(self, task: Task) -> None:
        self.embedding = run_harmony(task.features["embedding"], task.tissue.sections, task.seed)
