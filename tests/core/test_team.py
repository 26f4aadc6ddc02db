"""One run shared by two processes, started as torchrun starts them."""

import json
import os
import sys
import uuid
from functools import partial

import pytest
import torch
import torch.distributed as dist
from commands import Command, results_in, toy_flags
from toys import fitted, toy_data, toy_folder, toy_plan

import unseen
from unseen.deep.core import Need
from unseen.learners.registry import method_class, method_names
from unseen.runs import plan as planning
from unseen.support.errors import UserError

SHARED = [
    name
    for name in method_names()
    if method_class(name).__module__.startswith("unseen.deep.")
    and Need.ONE_PROCESS not in method_class(name).needs
]
# Nine images a step, which two processes cannot share evenly.
SETTINGS = {"steps": 4, "batch_size": 3, "optimizer": "sgd", "lr": 0.01, "freeze_bn": True}
SETTINGS |= {"dropout": 0.1, "eval_every": 4, "selection": "last", "dir-gan.steps": 4}


def launch(tmp_path, what, **more):
    meeting = (tmp_path / uuid.uuid4().hex).as_uri()

    def meet_through_a_file():  # so that the test needs no port and no name server
        place = {"init_method": meeting, "rank": int(os.environ["RANK"]), "world_size": 2}
        dist.init_process_group = partial(dist.init_process_group, **place)
        sys.modules["unseen.cli.exits"]._SECONDS_FOR_THE_LEADER_TO_FAIL = 0

    more |= {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    return [
        Command(tmp_path / f"log{n}", what, first=meet_through_a_file, RANK=n, LOCAL_RANK=n, **more)
        for n in "01"
    ]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Each method's weights from `one` and in `two` processes."""
    root, names, settings = tmp_path_factory.mktemp("ranks"), SHARED, SETTINGS

    def train_all(folder):
        planning.starts_pretrained = lambda *_: True
        data = toy_data(domains=4, per_class=5)
        for name in names:
            frozen = Need.FEATURES in method_class(name).needs
            own = {"preset": "quick"} if frozen else {"augment": "shift"}
            training = fitted(name, data, holdout=["d0"], **settings, **own)
            if training.trainer.team.leads:
                assert training.trainer.team.size == (2 if folder.name == "two" else 1)
                folder.mkdir(exist_ok=True)
                torch.save(training.network.state_dict(), folder / name)

    commands = launch(root, partial(train_all, root / "two"), UNSEEN_CACHE=str(root / "cache"))
    commands.append(Command(root / "log", partial(train_all, root / "one")))
    for command in commands:
        assert command.wait() == 0, command.output
    return root


@pytest.mark.parametrize("name", SHARED)
def test_two_processes_learn_the_weights_that_one_does(trained, name):
    one, two = (torch.load(trained / count / name) for count in ("one", "two"))
    torch.testing.assert_close(two, one, rtol=1e-4, atol=2e-6)


@pytest.fixture
def train(tmp_path):
    images = toy_folder(tmp_path / "images")

    def arguments(out="out", method="trouble", **settings):
        flags = [f"--out={tmp_path / out}", f"--method={method}", *toy_flags(**settings)]
        return ["train", images, *flags]

    return arguments


def test_a_signal_to_one_process_stops_both_and_they_continue_exactly(train, tmp_path):
    cue = {"trouble.action": "SIGTERM", "trouble.rank": 1, "trouble.marker": tmp_path / "sent"}
    assert [command.wait() for command in launch(tmp_path, train(**cue))] == [143, 143]

    leader, follower = launch(tmp_path, train(**cue))
    assert (leader.wait(), follower.wait()) == (0, 0)
    assert "from step 3" in leader.output and "Trained trouble" in leader.output
    assert follower.output == ""
    assert [command.wait() for command in launch(tmp_path, train("whole", **cue))] == [0, 0]
    assert results_in(tmp_path / "out") == results_in(tmp_path / "whole")


def test_a_killed_process_stops_the_other_with_the_cause(train, tmp_path):
    leader, follower = launch(tmp_path, train(**{"trouble.action": "SIGKILL", "trouble.rank": 1}))
    assert (leader.wait(), follower.wait()) == (1, -9)
    assert "Another process of this run has stopped" in leader.output
    assert "Traceback" not in leader.output


def test_auto_trains_in_two_processes(train, tmp_path):
    commands = launch(tmp_path, train(method="auto"))
    assert [command.wait() for command in commands] == [0, 0], commands[0].output
    assert json.loads((tmp_path / "out" / "config.json").read_text())["method"] == "auto"


def test_a_step_with_fewer_images_than_processes_is_refused(train, tmp_path):
    commands = launch(tmp_path, train(batch_size=1, sampling="pooled"))
    assert [command.wait() for command in commands] == [2, 2]
    assert "too few for 2 processes" in commands[0].output


def test_what_cannot_be_shared_out_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UserError, match="`unseen train` alone"):
        unseen.compare(toy_data(), out=tmp_path)
    with pytest.raises(UserError, match=r"mldg .*process"):
        toy_plan("mldg", toy_data())
