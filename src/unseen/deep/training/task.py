"""What a gradient run's methods are told of it."""

from dataclasses import replace

from unseen.data.dataset import Dataset
from unseen.data.splits import Split
from unseen.deep.core import Method, Need
from unseen.deep.core.recipe import Recipe
from unseen.learners.task import Task
from unseen.runs.plan import Plan


def recipe_of(plan: Plan) -> Recipe:
    return Recipe(each for each in plan.learners() if isinstance(each, Method))


def network_task(data: Dataset, plan: Plan, rows: Split) -> Task:
    """Frozen stages' output is cached, as "maps", only where that cannot change what is learned."""
    task, settings, recipe = plan.task(data, rows), plan.settings, recipe_of(plan)
    touches_early_stages = any(Need.PIXELS in method.needs for method in recipe) or bool(
        recipe.overriding("alter_batch", "alter_stage", "task_loss", "adapt_network")
    )
    if settings.train_from and settings.augment == "none" and not touches_early_stages:
        return replace(task, inputs="maps")
    return task
