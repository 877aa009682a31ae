"""An op's backward, or its lack of one, for both eager autograd and torch.ops.geok."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

Values = tuple[Any, ...]

LIBRARY = torch.library.Library("geok", "FRAGMENT")


class Schema(NamedTuple):
    name: str
    arguments: tuple[str, ...]
    tensors: int  # how many tensors come first among the arguments


def _mark_constants(ctx: Any, outputs: Values) -> None:
    ctx.mark_non_differentiable(*[x for x in outputs if x is not None])


# torch's own node for this costs a fifth of an autograd.Function, and can be used again.
_error_node = functools.cache(torch._C._functions.DelayedError)


def _refused(message: str, outputs: Values, inputs: Values) -> Values:
    """Aliases of `outputs` that depend on `inputs`, through a node that raises."""
    sources = [x for x in inputs if x is not None and x.requires_grad]
    if not sources:
        return outputs
    aliases: Values = _error_node(message, len(outputs) + len(sources))(*outputs, *sources)
    return aliases[: len(outputs)]


@dataclass(frozen=True)
class Gradient:
    """The backward of an op, whose first `inputs` arguments and `outputs` results have gradients.

    `save(arguments, results)` picks the tensors that `backward(ctx, saved, *upstream)` needs. The
    upstream of a result that was not used is None. ctx.options holds the arguments after the
    tensors, and ctx.inplace whether the first argument may be overwritten.
    """

    inputs: int
    outputs: int
    save: Callable[[Values, Values], Values]
    backward: Callable[..., Values]

    def eager(self, schema: Schema, forward: Callable[..., Any]) -> Callable[..., Any]:
        """`forward` in an autograd.Function, which takes `inplace` after the op's arguments."""

        def record(ctx: Any, *values: Any) -> Any:
            inputs = values[:-1]
            output = forward(*inputs)
            self._setup(schema, ctx, inputs, output, values[-1])
            return output

        def backward(ctx: Any, *upstream: Tensor | None) -> Values:
            return (*self._backward(schema, ctx, upstream), None)

        methods = {"forward": staticmethod(record), "backward": staticmethod(backward)}
        function = type(f"geok_{schema.name}", (torch.autograd.Function,), methods)
        # Function.apply adds 3 us of preparing for torch.func, which never takes this route.
        apply: Callable[..., Any] = vars(torch._C._FunctionBase)["apply"].__get__(None, function)
        return apply

    def register(self, schema: Schema) -> None:
        torch.library.register_autograd(
            f"geok::{schema.name}",
            lambda ctx, *upstream: self._backward(schema, ctx, upstream),
            setup_context=lambda ctx, inputs, output: self._setup(
                schema, ctx, inputs, output, False
            ),
            lib=LIBRARY,
        )

    def _setup(self, schema: Schema, ctx: Any, inputs: Values, output: Any, inplace: bool) -> None:
        others = ctx.needs_input_grad[self.inputs :]
        if True in others:
            argument = schema.arguments[self.inputs + others.index(True)]
            raise ValueError(
                f"{schema.name}: {argument} requires a gradient, but geok computes none for it; "
                "detach it, or make it under torch.no_grad()"
            )
        outputs = output if isinstance(output, tuple) else (output,)
        ctx.save_for_backward(*self.save(inputs, outputs))
        _mark_constants(ctx, outputs[self.outputs :])
        ctx.set_materialize_grads(False)
        ctx.options = inputs[schema.tensors :]
        ctx.inplace = inplace

    def _backward(self, schema: Schema, ctx: Any, upstream: Values) -> Values:
        upstream = upstream[: self.outputs]
        saved = ctx.saved_tensors
        if all(value is None for value in upstream):
            grads: Values = ()
        elif torch.is_grad_enabled():  # create_graph=True
            with torch.no_grad():
                grads = self.backward(ctx, saved, *upstream)
            grads = _refused(ONCE.message, grads, (*saved, *upstream))
        else:
            grads = self.backward(ctx, saved, *upstream)
        return (*grads, *[None] * (len(schema.arguments) - len(grads)))


@dataclass(frozen=True)
class Refusal:
    """An op with no backward. It runs, and a backward pass that reaches it raises.

    That holds for its first `outputs` results, by default all. The others are constants.
    """

    message: str
    outputs: int | None = None

    def attach(self, outputs: Values, inputs: Values) -> Values:
        """For eager autograd."""
        refused = _refused(self.message, outputs[: self.outputs], inputs)
        return refused + outputs[len(refused) :]

    def register(self, schema: Schema) -> None:
        def setup(ctx: Any, inputs: Values, output: Values) -> None:
            pairs = zip(inputs, ctx.needs_input_grad, strict=False)
            ctx.wanted = [(x.shape, x.dtype) if needed else None for x, needed in pairs]
            if self.outputs is not None:
                _mark_constants(ctx, output[self.outputs :])

        def backward(ctx: Any, *upstream: Tensor | None) -> Values:
            first = next(value for value in upstream if value is not None)
            refuse = torch.ops.geok.refuse
            return tuple(like and refuse(first, *like, self.message) for like in ctx.wanted)

        name = f"geok::{schema.name}"
        torch.library.register_autograd(name, backward, setup_context=setup, lib=LIBRARY)


ONCE = Refusal("geok's ops cannot be differentiated twice")


def _refuse(upstream: Tensor, shape: list[int], dtype: torch.dtype, message: str) -> Tensor:
    raise RuntimeError(message)


# A compiler traces the backward before anyone asks for it, so there the refusal has to be an op
# that raises only when it runs.
LIBRARY.define("refuse(Tensor upstream, SymInt[] shape, ScalarType dtype, str message) -> Tensor")
LIBRARY.impl("refuse", _refuse, "CompositeExplicitAutograd")
torch.library.register_fake(
    "geok::refuse",
    lambda upstream, shape, dtype, message: upstream.new_empty(shape, dtype=dtype),
    lib=LIBRARY,
)
