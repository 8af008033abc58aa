"""stMVC's negative-binomial autoencoder, which reduces expression to 50 features."""

import math

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import softplus

from tissuebench.methods.blocks.nn.layers import build_dense_block
from tissuebench.methods.blocks.nn.losses import build_cross_entropy_targets
from tissuebench.methods.blocks.nn.sparse_matmul import ConstantMatrix
from tissuebench.methods.blocks.nn.training import build_adam, copy_to_device, enable_determinism

HIDDEN_WIDTH = 1000
CODE_WIDTH = 50
DROPOUT_RATE = 0.1
TRAINING_BATCH_SIZE = 128
EVALUATION_BATCH_SIZE = 4096
VALIDATION_INTERVAL = 10  # epochs
MAX_EPOCHS_WITHOUT_IMPROVEMENT = 30
CONVERGENCE_TOLERANCE = 1e-4  # the relative change of the validation loss


class Batch:
    """Rows of ln(1 + counts) on the device.

    Attributes:
        matrix: Shape (spots, genes).
        log_totals: The logarithm of each row's sum, shape (spots, 1).
        nonzero_indices: The indices of the non-zero entries in the flattened `matrix`.
        nonzero_values: Their values.
    """

    def __init__(self, log_counts: csr_array, device: str) -> None:
        entries = log_counts.tocoo()
        self.nonzero_indices = copy_to_device(entries.row.astype(np.int64) * log_counts.shape[1] + entries.col, device)
        self.nonzero_values = copy_to_device(entries.data, device)
        self.matrix = ConstantMatrix(log_counts, device)
        self.log_totals = copy_to_device(log_counts.sum(axis=1)[:, None], device).log()


class Autoencoder(nn.Module):
    """An autoencoder with a negative-binomial likelihood and, unless `class_count` is 0, a classifier on its code."""

    def __init__(self, gene_count: int, class_count: int) -> None:
        super().__init__()
        input_layer, *activation = build_dense_block(gene_count, HIDDEN_WIDTH, nn.ReLU(), DROPOUT_RATE)
        self.input_weight = nn.Parameter(input_layer.get_parameter("weight").T.contiguous())  # (genes, hidden)
        self.input_bias = input_layer.get_parameter("bias")
        self.encoder = nn.Sequential(*activation, build_dense_block(HIDDEN_WIDTH, CODE_WIDTH, nn.ReLU(), DROPOUT_RATE))
        self.decoder = build_dense_block(CODE_WIDTH, HIDDEN_WIDTH, nn.ReLU(), 0)
        self.proportion_head = nn.Linear(HIDDEN_WIDTH, gene_count)
        self.dispersion_head = nn.Linear(HIDDEN_WIDTH, gene_count)
        self.classifier = nn.Linear(CODE_WIDTH, class_count) if class_count else None

    def encode(self, batch: Batch) -> Tensor:
        """Return the code, shape (spots, 50). The first layer is a sparse product, unless the batch is dense."""
        return self.encoder(batch.matrix @ self.input_weight + self.input_bias)

    def compute_loss(self, batch: Batch, targets: Tensor | None) -> Tensor:
        """Compute the mean negative log-likelihood per spot, plus the classifier's cross-entropy.

        Args:
            batch: The spots.
            targets: The weights of the log class probabilities, shape (spots, classes), or None.

        Returns:
            A scalar.
        """
        z = self.encode(batch)
        hidden = self.decoder(z)
        log_mean = self.proportion_head(hidden).log_softmax(1) + batch.log_totals
        loss = compute_negative_binomial_loss(log_mean, self.dispersion_head(hidden), batch) / len(z)
        if self.classifier is not None and targets is not None:
            loss = loss - (self.classifier(z).log_softmax(1) * targets).sum()
        return loss


def compute_negative_binomial_loss(log_mean: Tensor, log_dispersion: Tensor, batch: Batch) -> Tensor:
    """Sum the negative log-likelihood. For a zero entry, every term except θ·ln(1 + μ/θ) vanishes.

    Args:
        log_mean: ln μ, shape (spots, genes).
        log_dispersion: ln θ, shape (spots, genes).
        batch: The observations.

    Returns:
        A scalar.
    """
    log_ratio = log_mean - log_dispersion
    theta = log_dispersion.exp()
    values = batch.nonzero_values
    nonzero_log_ratio = log_ratio.ravel().index_select(0, batch.nonzero_indices)
    nonzero_theta = theta.ravel().index_select(0, batch.nonzero_indices)
    nonzero_terms = (
        values * softplus(-nonzero_log_ratio)
        + nonzero_theta.lgamma()
        + (values + 1).lgamma()
        - (values + nonzero_theta).lgamma()
    )
    return (theta * softplus(log_ratio)).sum() + nonzero_terms.sum()


def train_autoencoder(
    counts: csr_array, epochs: int, seed: int, device: str, labels: np.ndarray | None = None, label_weight: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Train on 90% of the non-empty spots, with early stopping on the other 10%.

    Args:
        counts: Shape (spots, genes). As in the authors' code, the likelihood is fitted to ln(1 + counts).
        epochs: The maximum number of epochs.
        seed: Seeds the split, the batches and torch.
        device: The torch device.
        labels: Class numbers of shape (spots,), with −1 where hidden. If given, a classifier is trained on the code.
        label_weight: The weight of the classifier's cross-entropy.

    Returns:
        The code of every spot, shape (spots, 50), and the validation loss of every tenth epoch.
    """
    enable_determinism(seed)
    rng = np.random.default_rng(seed)
    log_counts = csr_array(counts[:, counts.sum(axis=0) > 0].log1p())
    nonempty_spots = rng.permutation(np.flatnonzero(log_counts.sum(axis=1) > 0))
    validation_spots, training_spots = np.split(nonempty_spots, [math.ceil(len(nonempty_spots) / 10)])
    class_count = 0 if labels is None else int(labels.max()) + 1
    network = Autoencoder(log_counts.shape[1], class_count).to(device)
    optimiser = build_adam(network.parameters(), eps=0.01, weight_decay=1e-6)

    def compute_batch_loss(spots: np.ndarray) -> Tensor:
        targets = None
        if labels is not None:
            targets = copy_to_device(label_weight * build_cross_entropy_targets(labels[spots], class_count), device)
        return network.compute_loss(Batch(log_counts[spots], device), targets)

    @torch.no_grad()
    def compute_validation_loss() -> float:
        batches = _split_into_batches(validation_spots, EVALUATION_BATCH_SIZE)
        return sum(float(compute_batch_loss(spots)) * len(spots) for spots in batches) / len(validation_spots)

    validation_losses: list[float] = []
    for epoch in range(1, epochs + 1):
        optimiser.param_groups[0]["lr"] = max(8e-5 * 0.9 ** (epoch // 10), 1e-5)
        # Once per epoch, as in the authors' code, so the gradients accumulate over its batches.
        optimiser.zero_grad(set_to_none=False)
        network.train()
        for spots in _split_into_batches(rng.permutation(training_spots), TRAINING_BATCH_SIZE):
            if len(spots) > 1:  # batch norm needs two rows
                compute_batch_loss(spots).backward()
                optimiser.step()
        network.eval()
        if epoch % VALIDATION_INTERVAL == 0:
            validation_losses.append(compute_validation_loss())
            if should_stop_early(validation_losses):
                break

    with torch.no_grad():
        batches = _split_into_batches(np.arange(log_counts.shape[0]), EVALUATION_BATCH_SIZE)
        codes = [network.encode(Batch(log_counts[spots], device)).cpu() for spots in batches]
    return torch.cat(codes).numpy(), np.array(validation_losses)


def should_stop_early(validation_losses: list[float]) -> bool:
    """Return whether the validation loss has not improved for 30 epochs, has converged, or is NaN."""
    latest_loss = validation_losses[-1]
    epochs_since_best = (len(validation_losses) - 1 - np.argmin(validation_losses)) * VALIDATION_INTERVAL
    if epochs_since_best >= MAX_EPOCHS_WITHOUT_IMPROVEMENT or math.isnan(latest_loss):
        return True
    if len(validation_losses) < 2:
        return False
    previous_loss = validation_losses[-2]
    return abs(latest_loss - previous_loss) < CONVERGENCE_TOLERANCE * previous_loss


def _split_into_batches(spots: np.ndarray, batch_size: int) -> list[np.ndarray]:
    return np.split(spots, range(batch_size, len(spots), batch_size))
