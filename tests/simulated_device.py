"""A second device that computes on the CPU, and refuses what a GPU would refuse.

Registering it cannot be undone, so it gets a process of its own: `pytest --device simulated`.
"""

from functools import partial

import torch
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "simulated"
aten = torch.ops.aten
_TAKE_HOST_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_FACTORIES = "empty empty_strided arange eye linspace randperm"
_libraries = []  # their kernels last as long as they do


def is_possible():
    return hasattr(backend_registration, "_setup_privateuseone_for_python_backend")


class Remote(torch.Tensor):
    """Says that it is on the device, and keeps its values in `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset()}
        remote = cls._make_wrapper_subclass(
            cls, host.shape, dtype=host.dtype, device=f"{NAME}:0", **layout
        )
        remote.host = host
        return remote

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _compute(operator, *args, **kwargs or {})

    def __repr__(self):
        return f"Remote({self.host})"

    def __deepcopy__(self, memo):
        twin = Remote(self.host.clone()).requires_grad_(self.requires_grad)
        is_weight = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(twin, self.requires_grad) if is_weight else twin

    def tolist(self):
        return self.host.tolist()


def _refuse_as_a_gpu_would(operator, args, kwargs, tensors):
    strays = [t for t in tensors if not isinstance(t, Remote) and t.ndim and t.numel()]
    if operator.overloadpacket in _TAKE_HOST_INDICES and isinstance(args[0], Remote):
        strays = [t for t in strays if t.is_floating_point()]
    if strays and operator is not aten.copy_.default:
        raise RuntimeError(f"{operator} was given tensors on two devices.")
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{operator} was given the CPU's generator.")
    if operator.overloadpacket in (aten._fused_adam_, aten._fused_adamw_):
        for together in zip(*args[:4], strict=True):
            if len({t.squeeze().stride() for t in together}) > 1:
                raise RuntimeError("A weight, its gradient and its moments are laid out unalike.")


def _compute(operator, *args, **kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    _refuse_as_a_gpu_would(operator, args, kwargs, tensors)
    stays = torch.device(kwargs.get("device") or NAME).type == NAME
    host_args, host_kwargs = tree_map_only(Remote, lambda t: t.host, (args, kwargs))
    if "device" in kwargs:
        host_kwargs["device"] = "cpu"
    on_host = aten.convolution if operator is aten.convolution_overrideable.default else operator
    edited = {id(getattr(t, "host", t)): t for t in tensors if operator._schema.is_mutable}

    def placed(result):
        return edited[id(result)] if id(result) in edited else Remote(result) if stays else result

    results = tree_map_only(torch.Tensor, placed, on_host(*host_args, **host_kwargs))
    if operator.is_view or torch.Tag.inplace_view in operator.tags:
        return return_and_correct_aliasing(operator, args, kwargs, results)
    return results


def _copy(source, target, non_blocking=False):
    getattr(target, "host", target).copy_(getattr(source, "host", source))
    return target


def _autocast(operator, *args):
    dtype = torch.get_autocast_dtype(NAME)
    with torch.autocast(NAME, enabled=False):
        return operator(*tree_map_only(torch.Tensor, lambda values: values.to(dtype), args))


def install():
    """Register the device and let runs pick it. Call it before the rest of unseen is imported."""

    class Runtime(backend_registration._DummyBackendModule):
        def get_rng_state(self, *where, **named):
            return torch.get_rng_state()

        def set_rng_state(self, state, *where, **named):
            torch.set_rng_state(state)

        def get_amp_supported_dtype(self):
            return [torch.float16, torch.bfloat16]

    backend_registration._setup_privateuseone_for_python_backend(NAME, Runtime())
    _libraries.append(library := torch.library.Library("aten", "IMPL"))
    for packet in (getattr(aten, name) for name in _FACTORIES.split()):
        for overload in (getattr(packet, name) for name in packet.overloads()):
            if any(argument.name == "device" for argument in overload._schema.arguments):
                library.impl(overload, partial(_compute, overload), "PrivateUse1")
    library.impl("_copy_from", _copy, "PrivateUse1")
    library.impl(
        "_efficientzerotensor",
        lambda size, dtype=None, **where: Remote(torch.zeros(size, dtype=dtype)),
        "PrivateUse1",
    )
    _libraries.append(every := torch.library.Library("_", "IMPL"))
    every.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for overload in (aten.conv2d.default, aten.linear.default):
        library.impl(overload, partial(_autocast, overload), "AutocastPrivateUse1")
    # Two limits of tensor subclasses, which a real device does not have.
    torch.__future__.set_swap_module_params_on_conversion(True)
    torch.inference_mode = torch.no_grad

    from unseen.deep.training import device

    pick = device.pick_device
    device.pick_device = lambda name: torch.device(NAME, 0) if name == NAME else pick(name)
