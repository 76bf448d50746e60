import torch
from torch.testing import assert_close

from harness.data.labellers import RISING
from support import build_model


def test_every_epoch_ends_with_the_weights_inside_their_channels_bounds():
    model = build_model("fairvgnn", clamp=0.1)
    for seed in range(3):
        torch.manual_seed(seed)
        bound = 0.1 * model.draw_masks().mean(dim=0).detach()
        torch.manual_seed(seed)
        model.train_epoch()
        sizes = model.convolution.weight.abs()
        assert (sizes <= bound).all()
        assert (sizes == bound).any()


def test_masks_are_soft_and_fresh_in_training_and_hard_and_fixed_in_scoring():
    model = build_model("fairvgnn")
    soft = model.draw_masks()
    assert ((soft > 0) & (soft < 1)).all()
    assert not soft.equal(model.draw_masks())
    hard = model.eval().draw_masks()
    assert hard.unique().tolist() == [0, 1]
    assert hard.equal(model.draw_masks())


def test_hard_masks_keep_a_channel_with_its_probability():
    model = build_model("fairvgnn", scoring_masks=100).eval()
    model.generator.data[:] = torch.tensor([0.8, 0.2]).log()
    assert 0.78 < model.draw_masks().mean() < 0.82


def test_a_view_is_one_linear_convolution_of_the_masked_table(trained, adjacency):
    model = trained("fairvgnn", 2)
    looped = adjacency + torch.eye(len(adjacency))
    normalised = looped / torch.outer(looped.sum(dim=0), looped.sum(dim=0)).sqrt()
    masks = model.draw_masks()
    for mask, view in zip(masks, model.masked_views(model.propagate(), masks), strict=True):
        assert_close(
            view, normalised @ (model.ids * mask) @ model.convolution.weight.T + model.convolution.bias
        )


def test_a_masked_channel_cannot_affect_the_scores():
    model, users = build_model("fairvgnn").eval(), torch.arange(5)
    model.generator.data[0] = torch.tensor([-30.0, 30.0])
    before = model.scorer().block(users)
    model.ids.data[:, 0] += 5
    assert model.scorer().block(users).equal(before)
    model.ids.data[:, 1] += 5
    assert not model.scorer().block(users).allclose(before)


def test_scores_are_averaged_over_masks_and_not_embeddings():
    model, users = build_model("fairvgnn", decoder="dot").eval(), torch.arange(5)
    embeddings = [model.head(view) for view in model.masked_views(model.propagate(), model.draw_masks())]
    expected = torch.stack([each[users] @ each[model.view.n_users :].T for each in embeddings]).mean(dim=0)
    assert_close(model.scorer().block(users), expected)


def test_the_generator_learns_to_drop_the_channel_that_leaks_the_group():
    model = build_model(
        "fairvgnn", width=8, init_scale=0.3, keep_weight=0.01, adversary_weight=1, clamp=1, lr=0.02
    )
    model.ids.requires_grad_(False)
    model.ids[model.view.n_users :, 3] = 10.0 * (model.view.groups == RISING)
    for _ in range(120):
        model.train_epoch()
    kept = model.generator.softmax(dim=1)[:, 0]
    assert kept.argmin() == 3
    assert kept[3] < kept.median() / 2
