"""Heatmaps of a model whose head is a trained network."""

from weakref import WeakKeyDictionary

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from unseen.data.images.decode import resize
from unseen.deep.gradient_heatmaps import NetworkExplainer, log_odds
from unseen.deep.trained_network import TrainedNetwork, features_and_logits
from unseen.model.model import Model

_explainers: WeakKeyDictionary[Model, NetworkExplainer] = WeakKeyDictionary()


class _Corrected(nn.Module):
    """The network, followed by the model's correction if it has one."""

    def __init__(self, trained: TrainedNetwork, model: Model) -> None:
        super().__init__()
        self.network, self.encoder = trained.network, trained.network.encoder
        self.task, self.with_stages = trained.task, trained.with_stages
        self.correction = model.correction

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.correction:
            return self.network(inputs)
        features, logits = features_and_logits(self.network, inputs, self.task, self.with_stages)
        weight, mixing, bias = map(logits.new_tensor, vars(self.correction).values())
        return features @ weight.T + logits @ mixing.T + bias


@torch.enable_grad()
def network_heatmap(
    trained: TrainedNetwork, model: Model, picture: Image.Image, code: int
) -> np.ndarray:
    network, temperature = _Corrected(trained, model), model.rule.calibration.temperature
    if model.encoder:
        features = torch.tensor(
            model.encoder.features([model.encoder.inputs(picture)]), device=trained.device
        )
        logits = network(features.requires_grad_())[0] / temperature
        (slope,) = torch.autograd.grad(log_odds(logits, code, trained.task.has_classes), features)
        return model.encoder.heatmap(picture, slope[0].cpu().numpy())
    if model not in _explainers:
        task, side = trained.task, model.image_size
        _explainers[model] = NetworkExplainer(
            trained.frozen, network, task.inputs, side, task.settings.channels, temperature
        )
    return _explainers[model].heatmap(
        resize(picture, model.image_size), code, trained.task.has_classes
    )
