"""The text half of an image-text model, run a block at a time straight from its weights file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.backbones.families.image_text import tower_sizes
from unseen.deep.backbones.hub import Repository, content_key
from unseen.deep.backbones.transformer import Block, renamed
from unseen.deep.backbones.weights import (
    State,
    load_fully,
    misfit,
    read_weights,
    without_prefix,
)
from unseen.support.errors import UserError
from unseen.support.files import fingerprint

_TABLE = "embeddings.token_embedding.weight"


class NoText(UserError):
    """The model's files lack what reading text takes."""


@dataclass(frozen=True)
class TextTower:
    repository: Repository
    weights: Path
    kind: str

    def key(self) -> str:
        """A hash of all that decides a phrase's embedding."""
        files = [self.weights, self._tokenizer_file()]
        settings = self.repository.config.get("text_config"), self._padding()
        return fingerprint(self.kind, settings, [content_key(path) for path in files])

    @torch.no_grad()
    def embed(self, phrases: Sequence[str]) -> Tensor:
        """A unit vector for each phrase.

        Weights are mapped into memory, so only the rows of the token table in use are read.
        """
        whole = read_weights(self.weights)
        state = renamed(without_prefix(whole, [_TABLE]), {})
        if _TABLE not in state:
            raise NoText(f"{self.weights} holds no text tower")
        try:
            return self._embed(phrases, state, whole)
        except KeyError as error:
            raise misfit(self.weights, {"missing": error.args}) from error

    def _embed(self, phrases: Sequence[str], state: State, whole: State) -> Tensor:
        clip = self.kind == "clip"
        sizes = tower_sizes(self.repository.config.get("text_config") or {}, self.kind, text=True)
        positions = state["embeddings.position_embedding.weight"].float()
        # Each phrase goes alone, so that its result does not depend on the others.
        texts = [
            (state[_TABLE][ids].float() + positions[: len(ids)])[None]
            for ids in self._token_ids(phrases, len(positions))
        ]
        for number in range(1, sizes.pop("depth") + 1):
            with torch.device("meta"):
                block = Block(**sizes, causal=clip)
            own = {n: v for n, v in state.items() if n.startswith(f"stages.block{number}.")}
            load_fully(block, own, self.weights)
            texts = [block(tokens) for tokens in texts]
        gain, shift = (state[f"final_layer_norm.{part}"].float() for part in ("weight", "bias"))
        names = ["text_projection.weight"] if clip else ["head.weight", "head.bias"]
        head = [(whole if clip else state)[name].float() for name in names]
        ends = (F.layer_norm(t[:, -1], gain.shape, gain, shift, sizes["eps"]) for t in texts)
        return F.normalize(torch.cat([F.linear(end, *head) for end in ends]))

    def _token_ids(self, phrases: Sequence[str], length: int) -> list[list[int]]:
        """As in training: in lower case, and for SigLIP padded to the full length."""
        from tokenizers import Tokenizer

        path = self._tokenizer_file()
        try:
            tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises no narrower type
            raise UserError(f"Cannot read {path} ({error}). Fetch the model again.") from error
        tokenizer.enable_truncation(length)
        tokenizer.no_padding()
        if self.kind != "clip":
            usual = "</s>" if tokenizer.token_to_id("</s>") == 1 else "<pad>"
            pad = tokenizer.token_to_id(self._padding() or usual)
            tokenizer.enable_padding(length=length, pad_id=pad or 0)
        return [tokenizer.encode(phrase.lower()).ids for phrase in phrases]

    def _tokenizer_file(self) -> Path:
        if path := self.repository.find("tokenizer.json"):
            return path
        raise NoText(f"{self.repository.name} has no tokenizer.json")

    def _padding(self) -> str | None:
        token = self.repository.settings("tokenizer_config.json").get("pad_token")
        return token["content"] if isinstance(token, dict) else token
