import logging

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import WORDS, normalized, save_image_text, save_tiny_vit

from unseen.deep.backbones.load import load_backbone
from unseen.deep.backbones.text_tower import TextTower
from unseen.deep.features.texts import embed_texts


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize(("kind", "shard"), [("siglip", "1GB"), ("clip", "50KB")])
def test_logits_are_the_librarys(tmp_path, kind, shard):
    reference = save_image_text(kind, tmp_path / kind, max_shard_size=shard)
    texts = ["a photo of a dog <eos> <pad> <pad>", "cat <unk> <eos>" + " <pad>" * 5]
    texts.append("a " * 7 + "<eos>")
    ids = torch.tensor([[WORDS.index(word) for word in text.split()] for text in texts])
    images = torch.rand(2, 3, 16, 16)
    expected = reference(input_ids=ids, pixel_values=normalized(images)).logits_per_image

    name = f"{save_tiny_vit(tmp_path / 'vit')}+{tmp_path / kind}"
    backbone = load_backbone(name, image_size=16, pooling="own+max")
    (space,) = embed_texts(backbone, ["A photo of a DOG", "cat кот", "a " * 50])
    assert space.part == "2:own"
    torch.testing.assert_close(space.logits(backbone.encoder(images)), expected, atol=1e-4, rtol=0)


def test_a_phrase_is_embedded_once_for_each_text_tower(tmp_path, monkeypatch):
    def embeddings(*phrases):
        return embed_texts(load_backbone(str(tmp_path), image_size=16), phrases)[0].embeddings

    def noted(tower, phrases):
        embedded.extend(phrases)
        return embed(tower, phrases)

    save_image_text("siglip", tmp_path)
    embedded, embed = [], TextTower.embed
    monkeypatch.setattr(TextTower, "embed", noted)
    dog = embeddings("dog")
    assert torch.equal(embeddings("cat", "dog", "cat")[1:2], dog) and embedded == ["dog", "cat"]

    state = load_file(tmp_path / "model.safetensors")
    state["text_model.head.bias"] = state["text_model.head.bias"] + 1
    save_file(state, tmp_path / "tuned")
    (tmp_path / "tuned").replace(tmp_path / "model.safetensors")
    assert not torch.allclose(embeddings("dog"), dog)


def test_a_model_without_its_tokenizer_says_so(tmp_path, monkeypatch, caplog):
    save_image_text("clip", tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    monkeypatch.setattr(logging.getLogger("unseen"), "handlers", [caplog.handler])
    assert embed_texts(load_backbone(str(tmp_path), image_size=16), ["dog"]) == []
    assert "no tokenizer.json, so class names are not used" in caplog.text
