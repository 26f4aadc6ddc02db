"""A model as the `torch.nn.Module` that `load_model` gives where PyTorch is installed."""

from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from unseen.linear.layers import Linear
from unseen.model.model import Model


class TorchModel(nn.Module):
    """Takes N×3×S×S RGB in 0-1 at `image_size`, and gives logits in the order of `classes`.

    It has the attributes and methods of its `Model`, such as `classify`. Gradients reach the
    images only where the whole network was trained: a frozen encoder runs outside PyTorch.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        if isinstance(head := model.head, Linear):
            self.head: Any = nn.utils.skip_init(nn.Linear, *head.weight.shape[::-1])
            self.head.load_state_dict({k: torch.tensor(v) for k, v in vars(head).items()})
        else:
            self.head = head
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        model, inputs = self.model, images
        if model.encoder:
            pixels = (images.detach().cpu() * 255).round().clamp(0, 255).byte().numpy()
            pictures = (Image.fromarray(each.transpose(1, 2, 0)) for each in pixels)
            seen = list(map(model.encoder.inputs, pictures))
            inputs = images.new_tensor(model.encoder.features(seen))
        is_linear = isinstance(model.head, Linear)
        features, logits = (inputs, self.head(inputs)) if is_linear else self.head(inputs)
        if model.correction:
            weight, mixing, bias = map(logits.new_tensor, vars(model.correction).values())
            logits = features @ weight.T + logits @ mixing.T + bias
        return model.rule.logits(logits, logits.new_tensor)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name == "model" or name.startswith("__"):  # while it is being unpickled
                raise
            return getattr(self.model, name)
