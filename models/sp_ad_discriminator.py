"""SP-AD's fairness discriminator (Sections 4.4 and 4.6)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from harness.tasks.rating.view import RatingView


class Discriminator(nn.Module):
    """Guesses the group of an edge's user from [h_user; one-hot rating] (Eq. 8).

    All of a user's edges with one rating give the same input. It therefore runs on a grid of ratings by
    users, with each cell weighted by its edges, which gives the loss and gradients of the per-edge form.
    Two groups share one sigmoid output, as in the paper; more get a softmax.
    """

    def __init__(self, view: RatingView, width: int) -> None:
        super().__init__()
        self.width, self.is_binary = width, view.n_groups == 2
        self.hidden = nn.Linear(width + view.n_classes, width)
        self.output = nn.Linear(width, 1 if self.is_binary else view.n_groups)
        targets = one_hot(view.groups.repeat(view.n_classes), view.n_groups).T.float()
        self.targets = nn.Buffer((targets[1:] if self.is_binary else targets).contiguous(), persistent=False)
        self.cell_weights = nn.Buffer(_cell_weights(view), persistent=False)

    def loss(self, users: Tensor) -> Tensor:
        """L_w of Eq. 15: cross-entropy over the edges, with every group weighing the same."""
        logits = self._forward(users)[1]
        if self.is_binary:
            losses = binary_cross_entropy_with_logits(logits, self.targets, reduction="none")
        else:
            losses = -logits.log_softmax(0) * self.targets
        return (losses * self.cell_weights).sum()

    @torch.no_grad()
    def set_gradients(self, users: Tensor) -> None:
        """What `loss(users).backward()` leaves in the parameters, without autograd's overhead."""
        hidden, logits = self._forward(users)
        guesses = logits.sigmoid_() if self.is_binary else logits.softmax(0)
        errors = guesses.sub_(self.targets).mul_(self.cell_weights)
        self.output.weight.grad, self.output.bias.grad = errors @ hidden, errors.sum(1)
        # After the ReLU, the sign is its slope.
        cells = hidden.sign_().mul_(errors.T @ self.output.weight).view(-1, len(users), self.width)
        by_user, by_rating = cells.sum(0), cells.sum(1)
        self.hidden.weight.grad = torch.cat([by_user.T @ users, by_rating.T], dim=1)
        self.hidden.bias.grad = by_rating.sum(0)

    def _forward(self, users: Tensor) -> tuple[Tensor, Tensor]:
        """The hidden layer with one row a cell, and the logits with one column a cell."""
        weight = self.hidden.weight
        by_user = users @ weight[:, : self.width].T
        by_rating = weight[:, self.width :].T.contiguous() + self.hidden.bias
        hidden = (by_rating[:, None] + by_user).relu_().flatten(0, 1)
        return hidden, torch.addmm(self.output.bias[:, None], self.output.weight, hidden.T)


def _cell_weights(view: RatingView) -> Tensor:
    """Each cell's edges, weighted by the inverse of their group's frequency. They sum to 1."""
    users = view.edges.users
    edges = torch.bincount(view.labels * view.n_users + users, minlength=view.n_classes * view.n_users)
    group_edges = torch.bincount(view.groups[users], minlength=view.n_groups)
    weights = edges / group_edges.clamp(min=1)[view.groups].repeat(view.n_classes)
    return weights / weights.sum()
