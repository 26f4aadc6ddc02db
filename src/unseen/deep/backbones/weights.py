"""Reading a weights file, and putting all of it into a network or none."""

from collections.abc import Collection, Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from unseen.deep.backbones.hub import INDEX_SUFFIX, shard_names
from unseen.support.errors import UnseenError, UserError, listing

State = dict[str, Tensor]
_WRAPPERS = ("state_dict", "model_state_dict", "model_dict", "model", "teacher", "network", "net")


def read_weights(path: Path) -> State:
    """The tensors of a safetensors or PyTorch file, told apart by content. No code is run."""
    if path.name.endswith(INDEX_SUFFIX):
        shards = (read_weights(path.with_name(name)) for name in shard_names(path))
        return {name: value for shard in shards for name, value in shard.items()}
    try:
        with path.open("rb") as stream:
            is_safetensors = stream.read(9)[8:] == b"{"
            stream.seek(0)
            content = (
                load_file(path) if is_safetensors else torch.load(stream, "cpu", weights_only=True)
            )
    except (FileNotFoundError, PermissionError) as error:
        raise UserError(f"Cannot read the weights file {path}: {error.strerror}.") from error
    except Exception as error:  # PyTorch's reader fails in many ways on what is not its format
        if isinstance(error, MemoryError) or "allocate" in str(error):
            raise UnseenError(
                f"Memory ran out while reading {path}. Close other programs, use fewer workers, "
                "or choose a smaller backbone."
            ) from error
        raise UserError(
            f"{path} is damaged, or holds more than tensors, which is unsafe to load. Fetch it "
            "again, or save the model's state_dict() alone with safetensors or torch.save."
        ) from error
    while isinstance(content, Mapping) and (
        inner := [name for name in _WRAPPERS if isinstance(content.get(name), Mapping)]
    ):
        content = content[inner[0]]
    items = content.items() if isinstance(content, Mapping) else ()
    state = {str(name): value for name, value in items if isinstance(value, Tensor)}
    if not state:
        raise UserError(f"{path} holds no named tensors. Save the model's state_dict() in it.")
    return state


def without_prefix(state: State, wanted: Collection[str]) -> State:
    """Drop the prefix, such as "module.", under which most of the wanted names lie."""
    prefixes = {name[: i + 1] for name in state for i, letter in enumerate(name) if letter == "."}
    best = max(
        ["", *sorted(prefixes)], key=lambda prefix: sum(prefix + name in state for name in wanted)
    )
    return under(state, best)


def under(state: State, prefix: str) -> State:
    return {name[len(prefix) :]: value for name, value in state.items() if name.startswith(prefix)}


def load_fully(module: nn.Module, state: State, path: Path, spare: Collection[str] = ()) -> None:
    """Load every weight of `module`. The file may also hold a head, and the `spare` modules."""
    own = module.state_dict()
    state = without_prefix(state, own)
    for name in own:
        if name.endswith("num_batches_tracked"):  # older files lack this counter
            state.setdefault(name, torch.tensor(0))
    roots = {name.partition(".")[0] for name in own}
    known = {*own, *dict(module.named_buffers())}
    faults = {
        "missing": [name for name in own if name not in state],
        "of another shape": [n for n in own if n in state and state[n].shape != own[n].shape],
        # A deeper network of the same family holds every name that a shallower one wants.
        "left over": [
            name
            for name in state
            if name not in known
            and name.partition(".")[0] in roots
            and not name.startswith(tuple(spare))
        ],
    }
    if any(faults.values()):
        raise misfit(path, faults)
    module.load_state_dict({n: state[n].to(own[n].dtype, copy=True) for n in own}, assign=True)


def misfit(path: Path, faults: Mapping[str, Collection[str]]) -> UserError:
    found = "; ".join(f"{kind}: {listing(names, 3)}" for kind, names in faults.items() if names)
    return UserError(
        f"The weights in {path} do not fit this backbone ({found}). "
        "Name the architecture that they were trained with in --backbone."
    )
