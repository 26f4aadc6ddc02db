import torch
from mechanisms import assert_matches, assert_near, doubles, reference_cases, started
from toys import toy_data

from unseen.deep.core import Batch


@reference_cases("groupdro")
def test_weights_and_loss_match_the_reference(case):
    domains = len(case["steps"][0]["logits"])
    trainer, dro = started("groupdro", {"data": toy_data(domains)}, eta=case["eta"])
    dro.double()
    for index, given in enumerate(case["steps"]):
        logits, expected = doubles(given["logits"]), given["expected"]
        sizes = tuple(map(len, logits))
        labels = torch.cat([torch.tensor(classes) for classes in given["labels"]])
        rows = torch.arange(domains).repeat_interleave(torch.tensor(sizes))
        step = trainer.make_step(index, Batch(torch.empty(0), labels, rows, sizes))
        step.logits = torch.cat(logits)
        assert_matches(trainer.updater.objective(step), expected["loss"])
        assert_matches(step.risks, expected["domain_risks"])
        assert_matches(dro.log_weights.exp(), expected["weights"])


def test_a_step_with_some_domains_raises_the_weights_of_those():
    trainer, dro = started("groupdro", eta=1)
    step = trainer.make_step(0)
    step = step.on(step.batch.only([0, 2]))
    trainer.updater.objective(step)
    assert_near(dro.log_weights[[0, 2]] - dro.log_weights[1], 1.5 * step.risks.detach())
