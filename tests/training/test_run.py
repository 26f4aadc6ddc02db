"""Each fault either is recovered from or stops the run with its cause, and costs no result."""

import itertools
import os
import resource
import signal
import sys
import threading
from pathlib import Path

import pytest
import torch
from commands import Command, Trouble, results_in, toy_flags, wait_until
from PIL import Image
from toys import make_trainer, toy_data, toy_folder, toy_plan

from unseen import load_data
from unseen.deep.tensor_files import load_state, save_state
from unseen.deep.training import run as gradient_run
from unseen.deep.training.feed import Feed
from unseen.deep.training.timing import time_a_run
from unseen.deep.training.trainer import Trainer
from unseen.learners import registry
from unseen.runs.stored import CHECKPOINT
from unseen.study.run import run
from unseen.support.errors import Interrupted, UnseenError, UserError

DATA = toy_data()


def train(folder, data=DATA, recipe="erm", **settings):
    return run(data, toy_plan(recipe, data, holdout=["d0"], eval_every=2, **settings), folder)


def stop_halfway(folder, **arguments):
    update = Trainer.update

    def signalling(self, index, batch=None):
        update(self, index, batch)
        if index == 2:
            signal.raise_signal(signal.SIGTERM)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Trainer, "update", signalling)
        train(folder, **arguments)
    return folder / CHECKPOINT


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return results_in(train(tmp_path_factory.mktemp("undisturbed")).folder)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return toy_folder(tmp_path_factory.mktemp("images"))


def arguments(images, out, method="trouble", **settings):
    return ["train", images, f"--out={out}", f"--method={method}", *toy_flags(**settings)]


def test_ctrl_c_saves_the_step_and_the_same_command_continues(images, tmp_path):
    cue = {"trouble.action": "SIGINT", "trouble.marker": tmp_path / "sent"}
    log, out = tmp_path / "log", tmp_path / "stopped"
    stopped = Command(log, arguments(images, out, **cue))
    assert stopped.wait() == 128 + signal.SIGINT
    assert "Stopped." in stopped.output and "Traceback" not in stopped.output

    continued = Command(log, arguments(images, out, **cue))
    assert continued.wait() == 0
    assert "from step 3" in continued.output
    assert Command(log, arguments(images, tmp_path / "whole", **cue)).wait() == 0
    assert results_in(out) == results_in(tmp_path / "whole")


@pytest.mark.parametrize(
    ("place", "number"), [("build", signal.SIGINT), ("store_results", signal.SIGTERM)]
)
def test_a_signal_outside_the_loop_stops_as_quietly(images, tmp_path, place, number):
    def plant():
        setattr(gradient_run, place, lambda *_, **__: signal.raise_signal(number))

    command = Command(tmp_path / "log", arguments(images, tmp_path / "out"), first=plant)
    assert command.wait() == 128 + number
    assert "Traceback" not in command.output


def test_a_closed_pipe_ends_the_command_quietly_with_its_model_stored(images, tmp_path):
    def close_the_reader():
        reader, writer = os.pipe()
        os.dup2(writer, 1)
        os.close(reader)

    command = Command(tmp_path / "log", arguments(images, tmp_path / "out"), first=close_the_reader)
    assert command.wait() == 141
    assert "Error" not in command.output
    assert results_in(tmp_path / "out")


def test_a_full_disk_is_named_and_keeps_the_last_checkpoint(images, tmp_path):
    out, cue = tmp_path / "out", {"trouble.action": "SIGTERM", "checkpoint_seconds": 0}
    assert Command(tmp_path / "log", arguments(images, out, **cue)).wait() == 143
    saved = (out / CHECKPOINT).read_bytes()

    def leave_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(saved) // 2,) * 2)

    full = Command(tmp_path / "log", arguments(images, out, **cue), first=leave_little_room)
    assert full.wait() == 1
    assert f"No room is left for writing to {out}" in full.output
    assert (out / CHECKPOINT).read_bytes() == saved
    assert [path.name for path in out.glob(".*")] == [".lock"]
    assert Command(tmp_path / "log", arguments(images, out, **cue)).wait() == 0


def test_a_second_command_on_one_folder_is_refused_and_the_first_goes_on(images, tmp_path):
    (cues := tmp_path / "cues").mkdir()
    cue = {"trouble.action": "dawdle", "trouble.marker": cues, "steps": 10_000}
    first = Command(tmp_path / "first", arguments(images, tmp_path / "out", **cue))
    wait_until(lambda: any(cues.iterdir()))
    second = Command(tmp_path / "second", arguments(images, tmp_path / "out", **cue))
    assert second.wait() == 2
    assert "Another command is writing" in second.output
    first.send(signal.SIGTERM)
    assert first.wait() == 143


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]]
)
def test_a_damaged_checkpoint_costs_only_time(tmp_path, undisturbed, damage):
    checkpoint = stop_halfway(tmp_path)
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    assert results_in(train(tmp_path).folder) == undisturbed


def test_a_checkpoint_that_the_code_cannot_use_is_refused_and_kept(tmp_path):
    checkpoint = stop_halfway(tmp_path)
    state = load_state(checkpoint)
    state["trainer"]["network"].popitem()
    save_state(checkpoint, state)
    with pytest.raises(UserError, match=r"does not fit .* delete that file"):
        train(tmp_path)
    assert checkpoint.exists()


def test_a_checkpoint_of_an_unknown_run_is_not_continued(tmp_path, undisturbed):
    (tmp_path / "out").mkdir()
    stop_halfway(tmp_path / "other", lr=0.1).rename(tmp_path / "out" / CHECKPOINT)
    assert results_in(train(tmp_path / "out").folder) == undisturbed


def test_a_checkpoint_from_a_gpu_in_half_precision_continues_on_the_cpu(tmp_path, undisturbed):
    checkpoint = stop_halfway(tmp_path)
    state = load_state(checkpoint)
    # Tensors are stored without a device, so the loss scale is all that tells the two apart.
    state["trainer"]["updater"]["descents"][0]["scaler"] = torch.amp.GradScaler("cpu").state_dict()
    save_state(checkpoint, state)
    assert results_in(train(tmp_path).folder) == undisturbed


@pytest.mark.parametrize("preset", ["scratch", "quick"])
def test_damaged_cache_entries_are_made_again(images, tmp_path, monkeypatch, preset):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("unseen.data.images.pixel_cache.MOST_BYTES_IN_MEMORY", 0)
    first = train(tmp_path / "first", load_data(images), preset=preset)
    entries = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert any(entry.stat().st_size > 10_000 for entry in entries)
    for entry in entries:
        content = entry.read_bytes()
        entry.write_bytes(content[: len(content) // 3] + b"\xff" * (len(content) // 3))
    second = train(tmp_path / "second", load_data(images), preset=preset)
    assert results_in(second.folder) == results_in(first.folder)


def test_data_that_changed_since_the_run_began_is_refused(tmp_path):
    root = toy_folder(tmp_path / "images")
    checkpoint = stop_halfway(tmp_path / "out", data=load_data(root))
    Image.new("RGB", (16, 16)).save(next((root / "d1").rglob("*.png")))
    with pytest.raises(UserError, match="images or labels have changed"):
        train(tmp_path / "out", load_data(root))
    assert checkpoint.exists()


@pytest.fixture
def streaming(monkeypatch):
    monkeypatch.setattr("unseen.deep.training.feed._RESIDENT_BYTES_ELSEWHERE", 0)


def test_a_loader_that_dies_stops_the_run_with_its_cause(tmp_path, streaming, undisturbed):
    read, calls = Feed.read, itertools.count()

    def failing(self, rows):
        if threading.current_thread() is not threading.main_thread() and next(calls) == 4:
            raise OSError("the share went away")
        return read(self, rows)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="share went away"):
        patch.setattr(Feed, "read", failing)
        train(tmp_path, checkpoint_seconds=0)
    assert results_in(train(tmp_path).folder) == undisturbed


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_training_maps_no_shared_memory(tmp_path, streaming, monkeypatch):
    def shared():
        return {line for line in Path("/proc/self/maps").read_text().splitlines() if "/shm" in line}

    before, during = shared(), []
    monkeypatch.setitem(registry._registered, "trouble", Trouble)
    monkeypatch.setattr(Trouble, "after_step", lambda *_: during.append(shared() - before))
    train(tmp_path, recipe="trouble")
    assert during == [set()] * 6
    control = torch.zeros(8).share_memory_()  # what a DataLoader's workers do
    assert control.is_shared() and shared() - before


def _exhaust_the_gpu(*_):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


@pytest.mark.parametrize("exhaust", [_exhaust_the_gpu, lambda *_: torch.empty(2**58)])
def test_a_full_device_says_what_to_lower(tmp_path, monkeypatch, exhaust):
    monkeypatch.setattr(Trainer, "update", exhaust)
    with pytest.raises(UnseenError, match=r"out of memory.*recompute_activations.*batch_size"):
        train(tmp_path)


def test_recomputed_activations_give_poem_the_same_weights_and_statistics():
    def trained(recompute):
        trainer = make_trainer("poem", recompute_activations=recompute, dropout=0.1)
        passes = []
        for encoder in trainer.setup.encoders.values():
            encoder.stages["conv2"].register_forward_pre_hook(lambda *_: passes.append(1))
        for index in range(3):
            trainer.update(index)
        return trainer.network.state_dict() | trainer.recipe.state_dict(), len(passes)

    (plain, passes), (recomputed, more_passes) = trained(False), trained(True)
    assert (passes, more_passes) == (6, 12)
    assert any("running_mean" in name for name in plain)
    torch.testing.assert_close(recomputed, plain, rtol=0, atol=0)


def test_pictures_of_training_images_lie_beside_the_folder_and_need_not_be_writable(tmp_path):
    stored = train(tmp_path / "model", recipe="dir-color", steps=1)
    assert (stored.folder / "translations.json").exists() and not list(stored.folder.glob("*.png"))
    assert [path.name for path in (tmp_path / "model.pictures").iterdir()] == ["translations.png"]
    (tmp_path / "other.pictures").write_text("mine")
    assert train(tmp_path / "other", recipe="dir-color", steps=1).finished
    assert (tmp_path / "other.pictures").read_text() == "mine"


def test_a_long_preparation_is_cut_short_and_its_rest_is_estimated(monkeypatch):
    monkeypatch.setattr("unseen.deep.training.timing._SECONDS_OF_PREPARATION", 0)
    monkeypatch.setattr("unseen.deep.training.timing._SECONDS_TIMED", 0)
    endless = toy_plan("metareg", DATA, **{"metareg.length": 10**8})
    cost = time_a_run(DATA, endless)
    assert cost.long_preparation > 1000 * cost.step > 0
    assert cost.stored_bytes > 0


def test_tensorboard_holds_each_record_once_across_an_interruption(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    stop_halfway(tmp_path, tensorboard=True)
    records = train(tmp_path, tensorboard=True).metrics()
    logged = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [event.step for event in logged] == [record["step"] for record in records]
    assert [event.value for event in logged] == pytest.approx([r["loss"] for r in records])


def test_tensorboard_without_its_extra_is_refused_before_any_file(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    with pytest.raises(UserError, match="'tensorboard' extra"):
        train(tmp_path / "out", tensorboard=True)
    assert not (tmp_path / "out").exists()
