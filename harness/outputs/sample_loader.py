"""Read the data of a finished run's samples again. An output directory holds no expression values."""

from tissuebench.datasets.errors import InputError
from tissuebench.datasets.sample import Sample
from tissuebench.harness.inputs.provenance import load_recorded_samples
from tissuebench.harness.outputs.merge import MergedRuns
from tissuebench.harness.storage.run import Run


class SampleLoader:
    """Loads samples on demand. Of those that it reads, only the latest source's stay in memory.

    Args:
        merged: The runs.
        data_root: A directory to search for data that has moved.
        preloaded_samples: Samples of the first run that are already in memory, by name.
    """

    def __init__(
        self, merged: MergedRuns, data_root: str | None = None, preloaded_samples: dict[str, Sample] | None = None
    ) -> None:
        self._merged = merged
        self._data_root = data_root
        self._preloaded_samples = {(merged.runs[0], name): sample for name, sample in (preloaded_samples or {}).items()}
        self._latest_samples: dict[tuple[Run, str], Sample] = {}
        self._error_messages: dict[tuple[Run, str], str] = {}

    def load_sample(self, sample_name: str) -> Sample:
        """Return the sample that has `sample_name` in the merged runs.

        Raises:
            InputError: If its data is missing or has changed. A repeated call does not try again.
        """
        key = self._merged.run_by_sample[sample_name]
        if key in self._preloaded_samples:
            return self._preloaded_samples[key]
        if key in self._error_messages:
            raise InputError(self._error_messages[key])
        if key not in self._latest_samples:
            run, original_name = key
            self._latest_samples.clear()
            try:
                samples = load_recorded_samples(run.manifest, self._data_root, [original_name])
            except InputError as error:
                self._error_messages[key] = str(error)
                raise
            self._latest_samples = {(run, name): sample for name, sample in samples.items()}
        return self._latest_samples[key]
