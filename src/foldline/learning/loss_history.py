"""Record the loss of each training step and detect divergence, without waiting for a GPU in every step."""

import math

import torch

from foldline.core.errors import FoldlineError

# Reading a loss blocks until the GPU is idle, so this many are read together.
GPU_READ_INTERVAL_STEPS = 25


class LossHistory:
    """This class holds the losses of the training run `title`, starting with the `losses` of its earlier steps."""

    def __init__(self, title: str, losses: list[float]) -> None:
        self._title = title
        self._losses = list(losses)
        self._unread_losses: list[torch.Tensor] = []

    def append_loss(self, loss: torch.Tensor) -> None:
        """Record the `loss` of the next step. Divergence is detected at once on a CPU, and periodically on a GPU."""
        self._unread_losses.append(loss.detach())
        if loss.is_cpu or len(self._unread_losses) == GPU_READ_INTERVAL_STEPS:
            self.read_losses()

    def read_losses(self) -> list[float]:
        """Return the losses of all steps. Raise FoldlineError, naming the first such step, if one is not finite."""
        new_losses = torch.stack(self._unread_losses).flatten().tolist() if self._unread_losses else []
        self._unread_losses.clear()
        for loss in new_losses:
            self._losses.append(loss)
            if not math.isfinite(loss):
                step = len(self._losses)
                raise FoldlineError(f"Training '{self._title}' diverged at step {step}. Lower its learning_rate.")
        return self._losses
