import logging

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import WORDS, normalized, save_image_text, save_tiny_vit

from unseen.deep.backbones.text_tower import TextTower
from unseen.learners.settings import Settings
from unseen.study.frozen import encoder_for, text_directions

pytestmark = pytest.mark.usefixtures("cache")


def settings_of(backbone):
    return Settings(backbone=str(backbone), image_size=16, frozen=True, feature_pass="exact")


@pytest.mark.parametrize(("kind", "shard"), [("siglip", "1GB"), ("clip", "50KB")])
def test_embeddings_are_the_librarys(tmp_path, kind, shard):
    reference = save_image_text(kind, tmp_path / kind, max_shard_size=shard)
    texts = ["a photo of a dog <eos> <pad> <pad>", "cat <unk> <eos>" + " <pad>" * 5]
    texts.append("a " * 7 + "<eos>")
    ids = torch.tensor([[WORDS.index(word) for word in text.split()] for text in texts])
    pixels = torch.randint(256, (2, 3, 16, 16), dtype=torch.uint8)
    expected = reference(input_ids=ids, pixel_values=normalized(pixels / 255))

    settings = settings_of(f"{save_tiny_vit(tmp_path / 'vit')}+{tmp_path / kind}")
    directions = text_directions(settings, ["A photo of a DOG", "cat кот", "a " * 50])
    np.testing.assert_allclose(directions["2:own"], expected.text_embeds.detach(), atol=1e-5)
    encoder = encoder_for(settings)
    own = encoder.encode(pixels.numpy())[:, encoder.parts["2:own"]]
    unit = own / np.linalg.norm(own, axis=1, keepdims=True)
    np.testing.assert_allclose(unit, expected.image_embeds.detach(), atol=1e-4)


def test_a_phrase_is_embedded_once_for_each_text_tower(tmp_path, monkeypatch):
    def embeddings(*phrases):
        return text_directions(settings_of(tmp_path), list(phrases))["own"]

    def noted(tower, phrases):
        embedded.extend(phrases)
        return embed(tower, phrases)

    save_image_text("siglip", tmp_path)
    embedded, embed = [], TextTower.embed
    monkeypatch.setattr(TextTower, "embed", noted)
    dog = embeddings("dog")
    assert np.array_equal(embeddings("cat", "dog", "cat")[1:2], dog) and embedded == ["dog", "cat"]

    state = load_file(tmp_path / "model.safetensors")
    state["text_model.head.bias"] = state["text_model.head.bias"] + 1
    save_file(state, tmp_path / "tuned")
    (tmp_path / "tuned").replace(tmp_path / "model.safetensors")
    assert not np.allclose(embeddings("dog"), dog)


def test_a_model_without_its_tokenizer_says_so(tmp_path, monkeypatch, caplog):
    save_image_text("clip", tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    monkeypatch.setattr(logging.getLogger("unseen"), "handlers", [caplog.handler])
    assert text_directions(settings_of(tmp_path), ["dog"]) == {}
    assert "no tokenizer.json, so class names are not used" in caplog.text
