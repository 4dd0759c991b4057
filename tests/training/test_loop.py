import pytest
import torch

from dsb import InputError
from dsb.training import loop
from dsb.training.schedule import Schedule

both_ways = pytest.mark.parametrize("settings", [{}, {"muon": True, "echoes": 3}])


class Doubling:
    def batch(self, rng, progress):
        return (torch.from_numpy(rng.normal(size=(4, 9, 4, 4, 4))).float(),)

    def loss(self, network, batch, progress):
        return (network(batch[0]).float() - 2 * batch[0]).square().mean()


def trained(folder, steps=60, on_step=None, **settings):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv3d(9, 9, 3, padding=1), torch.nn.Dropout(0.05))
    schedule = Schedule(steps, 0.1, **settings)
    return loop.train(network, Doubling(), schedule, folder, device="cpu", on_step=on_step)


@both_ways
def test_it_learns_and_logs_its_curve(tmp_path, settings):
    assert trained(tmp_path, 150, **settings)[0].weight[0, 0, 1, 1, 1].item() == pytest.approx(2, abs=0.2)
    losses = [float(line.split(",")[1]) for line in (tmp_path / "curve.csv").read_text().splitlines()[1:]]
    assert len(losses) == 3 and losses[-1] < losses[0] / 2


@both_ways
def test_an_interrupted_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path, monkeypatch, settings):
    def interrupt(done, loss):
        if done == 45:
            raise KeyboardInterrupt

    unbroken = trained(tmp_path / "unbroken", **settings)
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "broken", on_step=interrupt, **settings)
    steps = []
    resumed = trained(tmp_path / "broken", on_step=lambda done, loss: steps.append(done), **settings)
    assert steps[0] == 46
    assert torch.equal(resumed[0].weight, unbroken[0].weight)


def test_an_echo_mirrors_images_and_their_targets_alike(tmp_path):
    drawn, seen = [], []

    class Paired(Doubling):
        def batch(self, rng, progress):
            drawn.append(progress)
            (image,) = super().batch(rng, progress)
            return image, image[:, :1] > 0, image.amax(dim=(1, 2, 3, 4))

        def loss(self, network, batch, progress):
            seen.append(batch)
            return super().loss(network, batch, progress)

    loop.train(torch.nn.Conv3d(9, 9, 1), Paired(), Schedule(96, echoes=3), tmp_path, device="cpu")
    assert len(drawn) == 32
    assert len({image.numpy().tobytes() for image, _, _ in seen}) > 80
    for image, mask, peaks in seen:
        assert torch.equal(image[:, :1] > 0, mask) and torch.equal(image.amax(dim=(1, 2, 3, 4)), peaks)


def test_a_checkpoint_of_another_run_is_refused(tmp_path):
    trained(tmp_path, 5)
    with pytest.raises(InputError, match="other settings"):
        trained(tmp_path, 6)
