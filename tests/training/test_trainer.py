import pytest
import torch
import torch.nn.functional as F
from torch import nn
from toys import make_trainer, method_of, take_all_steps, toy_data

from unseen import Method, register
from unseen.deep.core import Phase
from unseen.deep.training import feed
from unseen.deep.training.loss_meter import Diverged
from unseen.deep.training.weights import adopt_average, snapshot
from unseen.learners import registry


@pytest.fixture(autouse=True)
def _forget_methods_defined_here(monkeypatch):
    for name in registry.method_names():
        registry.method_class(name)
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))


def test_erm_steps_equal_a_plain_pytorch_loop():
    settings = {"schedule": "constant", "optimizer": "sgd", "lr": 0.05, "weight_decay": 0.01}
    ours, plain = make_trainer("erm", **settings), make_trainer("erm", **settings)
    optimizer = torch.optim.SGD(plain.network.parameters(), 0.05, 0.9, weight_decay=0.01)
    for index in range(6):
        batch = plain.loader.batch(0, index)
        optimizer.zero_grad()
        F.cross_entropy(plain.network(batch.inputs), batch.labels).backward()
        optimizer.step()
    take_all_steps(ours)
    torch.testing.assert_close(ours.network.state_dict(), plain.network.state_dict())


def test_a_phase_trains_its_own_parameters_and_the_main_loss_does_not():
    @register
    class Probe(Method):
        name = "probe"

        def build(self, setup):
            self.level = nn.Parameter(torch.zeros(()))

        def phases(self):
            return [Phase([self.level], lambda step: {"up": (self.level - 1) ** 2})]

        def terms(self, step):
            return {"down": 100 * self.level}

    probed, plain = make_trainer("probe"), make_trainer("erm")
    take_all_steps(probed)
    take_all_steps(plain)
    assert method_of(probed, "probe").level > 0
    torch.testing.assert_close(probed.network.state_dict(), plain.network.state_dict())


def test_a_term_that_stops_being_finite_ends_the_run_with_its_name():
    @register
    class Explodes(Method):
        name = "explodes"

        def terms(self, step):
            return {"fuse": step.features.mean() / (step.index - 3)}

    with pytest.raises(Diverged, match=r"'fuse' became -?inf at step 3"):
        take_all_steps(make_trainer("explodes", eval_every=100))


def test_the_best_checkpoint_on_source_validation_is_the_one_kept():
    trainer = make_trainer("erm", selection="best", steps=12, eval_every=1, lr=0.3)
    weights = {}
    trainer.monitor = lambda record: weights.update({record["step"]: snapshot(trainer.network)})
    take_all_steps(trainer)
    records = trainer.position.records
    best = max(records, key=lambda record: (record["source_accuracy"], -record["source_loss"]))
    assert trainer.selected_step == best["step"]
    torch.testing.assert_close(trainer.network.state_dict(), weights[best["step"]], rtol=0, atol=0)


def test_batchnorm_is_re_estimated_for_averaged_weights():
    trainer = make_trainer("erm")
    norm = next(m for m in trainer.network.modules() if isinstance(m, nn.BatchNorm2d))
    means = []
    norm.register_forward_pre_hook(lambda _, inputs: means.append(inputs[0].mean((0, 2, 3))))
    doubled = {name: 2 * value.detach() for name, value in trainer.network.named_parameters()}
    adopt_average(trainer.network, doubled, (trainer.make_step(index) for index in range(3)))
    torch.testing.assert_close(norm.running_mean, torch.stack(means).mean(0))


def test_streaming_from_disk_trains_the_same_weights_as_keeping_rows_in_memory(monkeypatch):
    kept = make_trainer("erm", augment="standard")
    monkeypatch.setattr(feed, "_RESIDENT_BYTES_ELSEWHERE", 0)
    streamed = make_trainer("erm", augment="standard")
    assert streamed.loader.feed.streams and not kept.loader.feed.streams
    take_all_steps(kept)
    take_all_steps(streamed)
    torch.testing.assert_close(
        kept.network.state_dict(), streamed.network.state_dict(), rtol=0, atol=0
    )


@pytest.mark.parametrize(("augment", "inputs"), [("none", "maps"), ("shift", "pixels")])
def test_stages_before_train_from_stay_frozen_and_are_cached_where_they_can_be(augment, inputs):
    trainer = make_trainer("poem", train_from="conv2", augment=augment)
    before = snapshot(trainer.network)
    take_all_steps(trainer)
    moved = {k for k, value in trainer.network.state_dict().items() if not value.equal(before[k])}
    assert trainer.setup.task.inputs == inputs
    assert any("conv2" in name for name in moved)
    assert not any("conv1" in name for name in moved)
    assert all("conv1" not in branch.encoder.stages for branch in trainer.setup.branches.values())


def test_under_mixed_precision_encoders_run_in_bf16_and_terms_in_float32():
    trainer = make_trainer("coral+poem", toy_data(), precision="bf16")
    step = trainer.make_step(0)
    assert step.encoded().maps["conv1"].dtype == torch.bfloat16
    values = [getattr(term, "value", term) for term in trainer.recipe.terms(step).values()]
    assert {value.dtype for value in values} == {torch.float32}
