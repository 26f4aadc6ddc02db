from dataclasses import replace

from toys import toy_data

from unseen.study.planning import make_plan


def plan_for(benchmark):
    data = replace(toy_data(per_class=30), benchmark=benchmark)
    plan = make_plan(data, "dir-gan", holdout=["d0"], preset="dir-paper")
    return plan, plan.split(data)


def test_digits_train_on_every_source_image_with_the_papers_gan_and_equation_13():
    plan, rows = plan_for("rotated-mnist")
    assert (len(rows.train), len(rows.validation)) == (180, 0)
    assert plan.settings.steps == 500 * (180 // 64)
    options = plan.options["dir-gan"]
    assert (options["recipe"], options["reduction"], options["weight"]) == ("paper", "sum", 1)


def test_photographs_give_a_tenth_to_validation_and_the_whole_target_to_the_test():
    plan, rows = plan_for("pacs")
    assert (len(rows.train), len(rows.validation), len(rows.test)) == (162, 18, 90)
    assert (plan.settings.optimizer, plan.settings.freeze_bn) == ("sgd", False)
