"""The references: the same work as one would write it in plain PyTorch."""

import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

from speed.inputs import image_files
from speed.measure import seconds_per_step


def step(model: str, pretrained: bool, batch: int, size: int, steps: int, device: str) -> float:
    """A fine-tuning step on one ready batch. A GPU gets bf16, channels-last and fused AdamW."""
    import timm

    on_gpu = device != "cpu"
    layout = torch.channels_last if on_gpu else torch.contiguous_format
    torch.backends.cudnn.benchmark = True
    network = timm.create_model(model, pretrained=pretrained, num_classes=7)
    network.to(device, memory_format=layout).eval()  # frozen BatchNorm, as in `finetune`
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4, fused=on_gpu or None)
    images = torch.randn(batch, 3, size, size, device=device).contiguous(memory_format=layout)
    labels = torch.randint(7, (batch,), device=device)

    def update() -> None:
        with torch.autocast(images.device.type, torch.bfloat16, enabled=on_gpu):
            loss = F.cross_entropy(network(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return seconds_per_step(update, steps, device)


def features(model: str, data: str, size: int, clock: str) -> float:
    """Decoding and encoding a folder with transformers in float32, 16 images at a time."""
    from transformers import AutoModel

    network, files = AutoModel.from_pretrained(model).eval(), image_files(Path(data))
    network, now = getattr(network, "vision_model", network), getattr(time, clock)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    started, outputs = now(), []
    with torch.inference_mode():
        for start in range(0, len(files), 16):
            pictures = [
                Image.open(file).convert("RGB").resize((size, size), Image.Resampling.BILINEAR)
                for file in files[start : start + 16]
            ]
            images = (torch.from_numpy(np.stack(pictures)) / 255 - mean) / std
            output = network(images.permute(0, 3, 1, 2))
            outputs.append(torch.cat([output.pooler_output, output.last_hidden_state.mean(1)], 1))
    return now() - started


def small_cnn(steps: int) -> float:
    """Training on ready tensors of Rotated MNIST's shape, validating twenty times."""
    started = time.perf_counter()
    layers: list[nn.Module] = []
    for inputs, outputs in ((1, 32), (32, 64)):
        layers += [nn.Conv2d(inputs, outputs, 5, bias=False), nn.BatchNorm2d(outputs)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    network = nn.Sequential(
        *layers, nn.Flatten(), nn.Linear(1024, 64), nn.ReLU(), nn.Linear(64, 10)
    )
    optimizer = torch.optim.Adam(network.parameters())
    images, labels = torch.rand(6000, 1, 28, 28), torch.randint(10, (6000,))
    for index in range(steps):
        rows = torch.randint(5000, (80,))
        optimizer.zero_grad()
        F.cross_entropy(network.train()(images[rows]), labels[rows]).backward()
        optimizer.step()
        if index % max(1, steps // 20) == 0:
            with torch.no_grad():
                for piece in images[5000:].split(250):
                    network.eval()(piece)
    return time.perf_counter() - started
