"""Each row of the table: our cost, and the cost that it is compared with."""

from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from speed.inputs import copy_sample, generate_images, image_files, random_dinov2, random_siglip
from speed.measure import Cost, command, job

_SIGLIP = "google/siglip2-base-patch16-224"


@dataclass(frozen=True)
class Row:
    ours: Cost
    reference: Cost
    note: str

    @property
    def ratio(self) -> float:
        return self.ours.seconds / self.reference.seconds

    def as_json(self) -> dict[str, Any]:
        return {**asdict(self), "ratio": self.ratio}


class Bench:
    """What several rows share is made or measured once. Every cache starts empty."""

    def __init__(self, options: Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.pretrained = options.weights == "published"

    def erm_step(self) -> Row:
        return Row(self._our_step("erm", self._resnet18), self._bare_step, "a bare ResNet-18 step")

    def poem_step(self) -> Row:
        return Row(self._our_step("poem", self._resnet18), self._bare_step, "a bare ResNet-18 step")

    def gpu(self) -> Row:
        work = self._step_work("resnet50.a1_in1k", batch=96, steps=200)
        bare = job("plain.step", self._fresh(), **work)
        return Row(self._our_step("erm", work), bare, "a ResNet-50 step on synthetic tensors")

    def feature_pass(self) -> Row:
        ours = job("ours.features", self._fresh(), **self._feature_work, pooling="own+mean")
        return Row(ours, self._plain_features, "transformers in float32")

    def siglip_pass(self) -> Row:
        model = _SIGLIP if self.pretrained else random_siglip(self._fresh())
        work = {**self._feature_work, "model": model}
        ours = job("ours.features", self._fresh(), **work, pooling="rich")
        return Row(ours, job("plain.features", self._fresh(), **work), "transformers in float32")

    def compare_cold(self) -> Row:
        return self._beside_plain_pass(self._cold_comparison)

    def compare_warm(self) -> Row:
        _ = self._cold_comparison  # fills the cache
        return self._beside_plain_pass(self._compare())

    def small_cnn(self) -> Row:
        steps = self.options.cnn_steps
        train = ["train", "rotated-mnist", "--method", "erm", "--holdout", "0", "--steps", steps]
        plain = ["-c", f"from speed.plain import small_cnn; small_cnn({steps})"]
        ours = self._unseen(*train, cache=self._fresh())
        return Row(ours, command(plain, self._fresh()), "a plain training script")

    def compare_digits(self) -> Row:
        options = self.options
        flags = ["--holdout", "0", "--holdout", "75", "--seeds", options.seeds]
        flags += ["--steps", options.cnn_steps]
        ours, theirs = (
            self._unseen("compare", "rotated-mnist", *flags, cache=self._fresh(), source=source)
            for source in (None, options.release / "src")
        )
        return Row(ours, theirs, f"the same command in {options.release.name}")

    def two_commands(self) -> Row:
        def train(_: int) -> Cost:
            flags = ["--method", "erm", "--holdout", "0", "--steps", self.options.cnn_steps]
            return self._unseen("train", "rotated-mnist", *flags, cache=self._fresh())

        with ThreadPoolExecutor(2) as pool:
            slower = max(pool.map(train, range(2)), key=lambda cost: cost.seconds)
        return Row(slower, train(0), "one of them alone")

    def predict(self) -> Row:
        cache, model, sample = self._fresh(), self._fresh(), self._feature_work["data"]
        members = [_SIGLIP if self.pretrained else str(random_siglip(self._fresh())), self._dinov2]
        train = ["train", generate_images(self._fresh(), 56), "--backbone", "+".join(members)]
        command(["-m", "unseen", *train, "--device", "cpu", "--out", model], cache)
        ours = self._unseen("predict", model, sample, cache=self._fresh())
        passes = f"[features(model, {str(sample)!r}, 224, 'perf_counter') for model in {members}]"
        plain = command(["-c", f"from speed.plain import features; {passes}"], self._fresh())
        return Row(ours, plain, "a script that runs both backbones with transformers in float32")

    def scaling(self) -> Row:
        def train(images: int) -> Cost:
            data = generate_images(self._fresh(), images)
            model = ["--backbone", self._dinov2, "--image-size", self.options.image_size]
            return self._unseen("train", data, "--method", "erm", *model, cache=self._fresh())

        few, many = train(self.options.images // 4), train(self.options.images // 4 * 10)
        memory = many.unmapped_mb / few.unmapped_mb
        return Row(many, few, f"a tenth of the images; {memory:.2f} times the unmapped memory")

    def help(self) -> Row:
        def best(*arguments: str) -> Cost:
            costs = (command(list(arguments), self._fresh()) for _ in range(5))
            return min(costs, key=lambda cost: cost.seconds)

        return Row(best("-m", "unseen", "--help"), best("-c", "pass"), "starting Python")

    @cached_property
    def _data(self) -> Path:
        given = self.options.data
        return Path(given) if given else generate_images(self._fresh(), self.options.images)

    @cached_property
    def _dinov2(self) -> str:
        return "facebook/dinov2-small" if self.pretrained else str(random_dinov2(self._fresh()))

    @cached_property
    def _resnet18(self) -> dict[str, Any]:
        return self._step_work("resnet18.a1_in1k", batch=24, steps=8)

    @cached_property
    def _bare_step(self) -> Cost:
        return job("plain.step", self._fresh(), **self._resnet18)

    @cached_property
    def _feature_work(self) -> dict[str, Any]:
        sample = copy_sample(self._data, self._fresh(), self.options.sample)
        work = {"model": self._dinov2, "data": sample, "size": self.options.image_size}
        return {**work, "clock": "process_time" if self.options.cpu_time else "perf_counter"}

    @cached_property
    def _plain_features(self) -> Cost:
        return job("plain.features", self._fresh(), **self._feature_work)

    @cached_property
    def _cold_comparison(self) -> Cost:
        return self._compare()

    def _step_work(self, model: str, batch: int, steps: int) -> dict[str, Any]:
        options = self.options
        work = {"model": model, "pretrained": self.pretrained, "size": options.image_size}
        work |= {"batch": options.batch or batch, "steps": options.steps or steps}
        return {**work, "device": options.device}

    def _our_step(self, method: str, work: dict[str, Any]) -> Cost:
        return job("ours.step", self.scratch / "pixels", method=method, data=self._data, **work)

    def _compare(self) -> Cost:
        flags = ["--methods", "erm,poem,dir-linear", "--seeds", self.options.seeds]
        flags += ["--backbone", self._dinov2, "--image-size", self.options.image_size]
        flags += ["--set", "pooling=own+mean"]  # whose features are those of the plain pass
        return self._unseen("compare", self._data, *flags, cache=self.scratch / "comparison")

    def _beside_plain_pass(self, ours: Cost) -> Row:
        images, sampled = (len(image_files(f)) for f in (self._data, self._feature_work["data"]))
        whole = self._plain_features.seconds * images / sampled
        note = f"the plain feature pass, scaled from {sampled} to {images} images"
        return Row(ours, replace(self._plain_features, seconds=whole), note)

    def _unseen(self, *arguments: Any, cache: Path, source: Path | None = None) -> Cost:
        return command(
            ["-m", "unseen", *arguments, "--device", "cpu", "--out", self._fresh()], cache, source
        )

    def _fresh(self) -> Path:
        return self.scratch / uuid4().hex


ROWS: dict[str, Callable[[Bench], Row]] = {
    "erm-step": Bench.erm_step,
    "poem-step": Bench.poem_step,
    "feature-pass": Bench.feature_pass,
    "siglip-pass": Bench.siglip_pass,
    "compare-cold": Bench.compare_cold,
    "compare-warm": Bench.compare_warm,
    "small-cnn": Bench.small_cnn,
    "compare-digits": Bench.compare_digits,
    "two-commands": Bench.two_commands,
    "predict": Bench.predict,
    "scaling": Bench.scaling,
    "help": Bench.help,
    "gpu": Bench.gpu,
}
