import pytest
import torch

from hmnet_ros.training.optimiser import Float32Muon, Optimiser
from hmnet_ros.training.settings import OptimisationSettings


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_float32_muon_agrees_with_torchs_to_bfloat16s_precision(shape):
    torch.manual_seed(0)
    first, gradients, changes = torch.randn(shape), torch.randn(3, *shape), []
    for kind in (Float32Muon, torch.optim.Muon):
        weight = first.clone()
        muon = kind([weight], 0.1, weight_decay=0.3, momentum=0.8, adjust_lr_fn="match_rms_adamw")
        for gradient in gradients:
            weight.grad = gradient.clone()
            muon.step()
        changes.append(weight - first)
    ours, theirs = changes
    assert (ours - theirs).norm() < 0.02 * theirs.norm()


@pytest.mark.parametrize(
    ("kind", "factors"),
    [("muon", {0: 0.5, 1: 1, 6: 1, 13: 0.5}), ("adamw", {0: 1, 10: 0.5, 19: 0.006156})],
)
def test_the_schedule_holds_through_skipped_steps_and_a_resumed_longer_run(kind, factors):
    def optimiser(iterations, iteration):
        settings = OptimisationSettings(kind, iterations, learning_rate=1.0)
        return Optimiser(model, settings, iteration)

    def rate(optimiser):
        return optimiser.state_dict()[0]["param_groups"][0]["lr"]

    model, rates = torch.nn.Linear(8, 8), []
    whole = optimiser(20, 0)
    for iteration in range(20):
        rates.append(rate(whole))
        before = model.weight.detach().clone()
        model.weight.grad = torch.full((8, 8), 1.0 if iteration % 2 else torch.nan)
        assert whole.step() == iteration % 2 != torch.equal(model.weight, before)
    assert {i: rates[i] for i in factors} == pytest.approx(factors, abs=1e-6)
    resumed = optimiser(20, 10)
    resumed.load_state_dict(optimiser(10, 10).state_dict())
    assert rate(resumed) == rates[10]
