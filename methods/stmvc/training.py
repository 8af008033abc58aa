"""stMVC's training: rounds of single-view and joint phases, until the loss converges."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array
from torch import Tensor, nn

from tissuebench.methods.blocks.nn.edge_ops import Edges
from tissuebench.methods.blocks.nn.losses import build_cross_entropy_targets
from tissuebench.methods.blocks.nn.pair_loss import compute_softplus_sum, estimate_softplus_sum
from tissuebench.methods.blocks.nn.training import TrainingLoop, build_adam, enable_determinism
from tissuebench.methods.stmvc.network import SGATE, Fusion, PairSum, compute_classification_loss

SINGLE_VIEW_LABEL_WEIGHT = 8
JOINT_LABEL_WEIGHT = 10  # of each view's classifier in the joint phase
FUSED_LABEL_WEIGHT = 100
TRANSFER_WEIGHT = 0.0005
CONVERGENCE_TOLERANCE = 0.01  # the relative change of the loss between rounds
HISTOLOGY_DROPOUT_RATE = 0.1
EXACT_LOSS_MAX_SPOTS = 30_000  # up to this many, the loss that decides convergence is exact


class Trainer:
    """Trains the graph networks on one input, and records their loss curves. Its construction seeds torch.

    Args:
        features: The autoencoder's code, shape (spots, features).
        labels: Class numbers of shape (spots,), with −1 where the label is hidden.
        hidden_channels: The width of each attention head in the first layer.
        out_channels: The width of the embedding.
        step_count: The full-batch steps in each phase.
        learning_rate: Adam's learning rate.
        seed: Seeds torch.
        device: The torch device.
        pair_sum: Computes the dense term of the reconstruction loss during training.
    """

    def __init__(
        self,
        features: np.ndarray,
        labels: np.ndarray,
        *,
        hidden_channels: int,
        out_channels: int,
        step_count: int,
        learning_rate: float,
        seed: int,
        device: str,
        pair_sum: PairSum = estimate_softplus_sum,
    ) -> None:
        enable_determinism(seed)
        self.x = torch.tensor(features, dtype=torch.float32, device=device)
        self.class_count = int(labels.max()) + 1
        self.targets = build_cross_entropy_targets(labels, self.class_count).to(device)
        self.hidden_channels = hidden_channels
        self.out_channels = out_channels
        self.step_count = step_count
        self.learning_rate = learning_rate
        self.pair_sum = pair_sum
        self._losses_by_phase: dict[str, list[Tensor]] = defaultdict(list)

    def get_loss_curves(self) -> dict[str, np.ndarray]:
        """Return each phase's losses, concatenated over the rounds. The curve "round" has one value per round."""
        return {phase: torch.cat(losses).numpy() for phase, losses in self._losses_by_phase.items()}

    def train_single_view(self, graph: csr_array) -> np.ndarray:
        """Train one SGATE on `graph`, and return its embedding, shape (spots, out_channels)."""
        view = self._build_view(graph, dropout=0)
        self._run_phase(
            "view", view, lambda: view.compute_loss(view(self.x), self.targets, SINGLE_VIEW_LABEL_WEIGHT, self.pair_sum)
        )
        view.eval()
        with torch.no_grad():
            return view(self.x).cpu().numpy()

    def train_multi_view(
        self, histology_graph: csr_array, spatial_graph: csr_array, use_attention: bool, max_rounds: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Train an SGATE on each graph, and their fusion. A round trains each view alone, then all jointly.

        Args:
            histology_graph: Shape (spots, spots), without self-loops.
            spatial_graph: Shape (spots, spots), without self-loops.
            use_attention: Whether the views are fused by attention, instead of their mean.
            max_rounds: The maximum number of rounds.

        Returns:
            The fused embedding, shape (spots, out_channels), and the weights of the histology view and the spatial
            view, shape (2, spots).
        """
        spot_count = len(self.x)
        views = [self._build_view(histology_graph, HISTOLOGY_DROPOUT_RATE), self._build_view(spatial_graph, dropout=0)]
        fusion = Fusion(self.out_channels, self.class_count, use_attention).to(self.x.device)
        model = nn.ModuleList([*views, fusion])
        # The transfer loss regularises each view towards a snapshot of the fused embedding. Its weights are 0 until
        # the first snapshot is taken.
        fused_snapshot = self.x.new_zeros(spot_count, self.out_channels)
        transfer_weights = self.x.new_zeros(2, spot_count)

        def compute_view_loss(view_index: int, z: Tensor, label_weight: float, pair_sum: PairSum) -> Tensor:
            transfer_loss = (transfer_weights[view_index, :, None] * (z - fused_snapshot).square()).sum()
            view_loss = views[view_index].compute_loss(z, self.targets, label_weight, pair_sum)
            return view_loss + TRANSFER_WEIGHT * transfer_loss

        def compute_single_view_loss(view_index: int) -> Tensor:
            return compute_view_loss(view_index, views[view_index](self.x), SINGLE_VIEW_LABEL_WEIGHT, self.pair_sum)

        def compute_joint_loss(pair_sum: PairSum = self.pair_sum) -> Tensor:
            embeddings = [view(self.x) for view in views]
            fused, _ = fusion(embeddings)
            loss = FUSED_LABEL_WEIGHT * compute_classification_loss(fusion.classifier, fused, self.targets)
            for view_index, z in enumerate(embeddings):
                loss = loss + compute_view_loss(view_index, z, JOINT_LABEL_WEIGHT, pair_sum)
            return loss

        @torch.no_grad()
        def update_snapshot() -> Tensor:
            model.eval()
            fused, view_weights = fusion([view(self.x) for view in views])
            fused_snapshot.copy_(fused)
            transfer_weights.copy_(view_weights if use_attention else torch.ones_like(view_weights))
            return view_weights

        evaluation_pair_sum = compute_softplus_sum if spot_count <= EXACT_LOSS_MAX_SPOTS else estimate_softplus_sum
        for _ in range(max_rounds):
            self._run_phase("histology", views[0], partial(compute_single_view_loss, 0))
            self._run_phase("spatial", views[1], partial(compute_single_view_loss, 1))
            update_snapshot()
            self._run_phase("together", model, compute_joint_loss)
            model.eval()
            with torch.no_grad():
                round_loss = compute_joint_loss(evaluation_pair_sum)
            self._losses_by_phase["round"].append(round_loss.cpu()[None])
            view_weights = update_snapshot()
            if has_converged([float(loss) for loss in self._losses_by_phase["round"]]):
                break
        return fused_snapshot.cpu().numpy(), view_weights.cpu().numpy()

    def _build_view(self, graph: csr_array, dropout: float) -> SGATE:
        spot_count, in_channels = self.x.shape
        edges = Edges(graph + eye_array(spot_count), self.x.device)
        view = SGATE(edges, in_channels, self.hidden_channels, self.out_channels, self.class_count, dropout)
        return view.to(self.x.device)

    def _run_phase(self, phase: str, module: nn.Module, compute_loss: Callable[[], Tensor]) -> None:
        """Train `module` with a new optimiser, and append the losses to the curve `phase`."""
        module.train()
        optimiser = build_adam(module.parameters(), lr=self.learning_rate, eps=0.01, weight_decay=1e-6)
        loop = TrainingLoop(compute_loss, optimiser)
        loop.run(self.step_count)
        self._losses_by_phase[phase].append(loop.get_loss_curve())


def has_converged(round_losses: list[float]) -> bool:
    """Return whether the last two rounds' losses differ by less than `CONVERGENCE_TOLERANCE`, relatively."""
    if len(round_losses) < 2:
        return False
    return abs(round_losses[-1] - round_losses[-2]) < CONVERGENCE_TOLERANCE * round_losses[-2]
