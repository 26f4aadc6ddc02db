from dataclasses import dataclass
from typing import Literal

from unseen.deep.core import Setup, Task, option, register
from unseen.deep.methods.translators import Dir, Translate
from unseen.deep.methods.translators.gan_fast import FastGame
from unseen.deep.methods.translators.gan_game import Game, GanShape
from unseen.deep.methods.translators.gan_paper import PaperGame
from unseen.deep.methods.translators.gan_start import WarmGame
from unseen.deep.methods.translators.gan_training import GanPlan, StarGan
from unseen.support.errors import Unsuitable

_GAMES: dict[str, type[Game]] = {"warm": WarmGame, "fast": FastGame, "paper": PaperGame}


@register
class DirGan(Dir):
    """DIR with a StarGAN that translates between the source domains, as in the paper."""

    name = "dir-gan"

    @dataclass(frozen=True)
    class Options(Dir.Options):
        recipe: Literal["warm", "fast", "paper"] = option(
            "fast", "The StarGAN: warm under scratch and finetune"
        )
        steps: int | None = option(
            None,
            f"The StarGAN's iterations ({WarmGame.default_steps:,} if warm, "
            f"{FastGame.default_steps:,} if fast, {PaperGame.default_steps:,} if paper)",
            least=1,
        )
        batch_size: int = option(16, "Images in each of the StarGAN's iterations", least=2)
        single_class: bool = option(False, "Draw each of the StarGAN's batches from one class")
        seed: int = option(0, "The StarGAN's own seed, so that runs of any seed can share it")

    def check(self, task: Task) -> None:
        side = task.settings.image_size
        if side % 4:
            raise Unsuitable(
                f"{self.name} halves images twice, so their side must be a multiple of 4, "
                f"and it is {side}. Use --image-size {side - side % 4} or {side - side % 4 + 4}."
            )

    def new_translator(self, setup: Setup) -> Translate:
        task, settings, options = setup.task, setup.task.settings, self.options
        game = _GAMES[options.recipe]
        channels, side, _ = setup.input_shape
        augmented = game.augments and settings.augment != "none"
        plan = GanPlan(
            game,
            GanShape(channels, side, len(task.domains), task.strata),
            options.steps or game.default_steps,
            options.batch_size,
            options.single_class,
            options.seed,
            (settings.augment, settings.crop_size) if augmented else (),
        )
        return StarGan(plan, settings.checkpoint_seconds)
