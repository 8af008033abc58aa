"""Runs only the first steps of a method's long loops, and extrapolates the time of the remaining ones."""

import itertools
import time

import numpy as np
import timm
from measuring import time_call

from tissuebench.methods.baselines.bass import potts, sampler
from tissuebench.methods.baselines.bayesspace import sampler as bayesspace_sampler
from tissuebench.methods.blocks.image import encoder
from tissuebench.methods.blocks.nn.training import TrainingLoop
from tissuebench.methods.stmvc import simclr

MIN_MEASURED_STEPS = 5
MIN_MEASURED_SECONDS = 1
MEASURED_BATCH_COUNT = 2
MIXED_FEATURE_COUNT = 20


class LoopExtrapolator:
    """Patches the training loop, the MCMC updates and the tile encoder. That is permanent, so use a separate process.

    Attributes:
        seconds: The extrapolated time of all the skipped work.
    """

    def __init__(self):
        self.seconds = 0.0
        original_run = TrainingLoop.run
        original_encode_tiles = encoder.encode_tiles

        def run(loop, step_count, *args):
            self._extrapolate_steps(loop, lambda: original_run(loop, 1, *args), step_count)

        def shorten_update(update):
            return lambda chain, *args: self._extrapolate_steps(chain, lambda: update(chain, *args), 1)

        def encode_tiles(*args):
            return self._extrapolate_tiles(original_encode_tiles, *args)

        def create_untrained_network(*_):
            """It is as slow as the pretrained network, and needs no download."""
            return timm.create_model("resnet50", num_classes=0).eval()

        TrainingLoop.run = run
        bayesspace_sampler.Chain.sweep = shorten_update(bayesspace_sampler.Chain.sweep)
        sampler.Chain.sweep = shorten_update(sampler.Chain.sweep)
        potts.BetaEstimator.update = shorten_update(potts.BetaEstimator.update)
        encoder.encode_tiles = encode_tiles
        simclr.encode_tiles = encode_tiles
        encoder.load_imagenet_network = create_untrained_network

    def _extrapolate_steps(self, loop, run_step, step_count):
        """Measure `run_step` once for each `loop`, and count its median time for every step that is not run."""
        if not step_count:
            return
        if not hasattr(loop, "seconds_per_step"):
            durations = []
            while len(durations) < MIN_MEASURED_STEPS or sum(durations) < MIN_MEASURED_SECONDS:
                durations.append(time_call(run_step))
            loop.seconds_per_step = float(np.median(durations))
            step_count -= len(durations)
        self.seconds += step_count * loop.seconds_per_step

    def _extrapolate_tiles(self, encode_tiles, network, batches, *args):
        """Encode the first batches. The other tiles are still extracted, and get random mixtures of those features."""
        batches = iter(batches)
        measured_batches = list(itertools.islice(batches, MEASURED_BATCH_COUNT))
        start_time = time.perf_counter()
        features = encode_tiles(network, measured_batches, *args)
        seconds_per_tile = (time.perf_counter() - start_time) / len(features)
        skipped_count = sum(map(len, batches))
        self.seconds += skipped_count * seconds_per_tile
        basis = features[:MIXED_FEATURE_COUNT]
        coefficients = np.random.default_rng(0).random((skipped_count, len(basis)), dtype=np.float32)
        return np.vstack([features, coefficients @ basis / 10])
