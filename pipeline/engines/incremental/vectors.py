"""The inner loops of the sparse product as LLVM vector IR, because LLVM keeps the sums of plain loops in memory.

This module uses numba's internals (`numba.core`), because its public interface has neither vectors nor prefetching.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

PANEL_WIDTH = 64  # output channels in a panel; equal on all machines, because nodes share packed weights
MASK_WIDTH = 64  # input channels in one bit mask
CACHE_LINE_VALUES = 16

_CPU_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
# With AVX-512 one row's sums are too few registers to hide a multiply-add's latency, so three rows form a group.
# That wastes little, as adjacent positions are non-zero in mostly the same channels. Narrower vectors need one row.
GROUP_SIZE = 3 if "+avx512f" in _CPU_FEATURES else 1

_INDEX, _LANE, _VECTOR = ir.IntType(64), ir.IntType(32), ir.VectorType(ir.FloatType(), PANEL_WIDTH)


def _unwrap_arrays(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return the arguments, with each array replaced by a pointer to its data."""
    return [
        context.make_array(numba_type)(context, builder, value).data if isinstance(numba_type, types.Array) else value
        for numba_type, value in zip(signature.args, arguments, strict=True)
    ]


def _get_vector_pointer(builder: Any, base: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(base, [offset]), _VECTOR.as_pointer())


def _emit_prefetch(builder: Any, base: Any, offset: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _LANE, _LANE, _LANE])
    for_reading, into_l2, data = _LANE(0), _LANE(2), _LANE(1)
    hint = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    for line in range(0, PANEL_WIDTH, CACHE_LINE_VALUES):
        address = builder.bitcast(builder.gep(base, [builder.add(offset, _INDEX(line))]), cgutils.voidptr_t)
        builder.call(hint, [address, for_reading, into_l2, data])


@intrinsic
def prefetch_panel(typing_context: Any, array: Any, offset: Any) -> Any:
    """Prefetch `PANEL_WIDTH` values from `offset` on. They may lie beyond the end of `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _emit_prefetch(builder, *_unwrap_arrays(context, builder, signature, arguments))

    return types.void(array, offset), generate_code


@intrinsic
def compute_nonzero_mask(typing_context: Any, values: Any, offset: Any) -> Any:
    """Return one bit for each of the `MASK_WIDTH` values from `offset` on, which is set if the value is non-zero."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.load(
            _get_vector_pointer(builder, *_unwrap_arrays(context, builder, signature, arguments)), align=4
        )
        return builder.bitcast(builder.fcmp_unordered("!=", vector, _VECTOR(None)), _INDEX)

    return types.uint64(values, offset), generate_code


@intrinsic
def count_trailing_zeros(typing_context: Any, mask: Any) -> Any:
    """Return the index of the lowest set bit of `mask`."""
    return types.uint64(mask), lambda _, builder, __, arguments: builder.cttz(*arguments, ir.IntType(1)(1))


@intrinsic
def accumulate_group(
    typing_context: Any,
    packed: Any,
    start: Any,
    columns: Any,
    factors: Any,
    first: Any,
    stop: Any,
    out: Any,
    out_offsets: Any,
) -> Any:
    """Add entries `first` to `stop`, times the weights from `start` on, to `out` at each row's `out_offsets`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        packed, start, columns, factors, first, stop, out, out_offsets = _unwrap_arrays(
            context, builder, signature, arguments
        )
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{PANEL_WIDTH}f32"
        )

        def broadcast(value: Any) -> Any:
            first_lane = builder.insert_element(_VECTOR(None), value, _LANE(0))
            return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_LANE, PANEL_WIDTH)(None))

        weights = builder.gep(packed, [start])
        targets = [builder.load(builder.gep(out_offsets, [_INDEX(member)])) for member in range(GROUP_SIZE)]
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in targets]
        for target in targets:
            _emit_prefetch(builder, out, target)
        with cgutils.for_range(builder, stop, start=first) as loop:
            column = builder.zext(builder.load(builder.gep(columns, [loop.index])), _INDEX)
            weight = builder.load(_get_vector_pointer(builder, weights, column), align=4)
            entry = builder.gep(factors, [builder.mul(loop.index, _INDEX(GROUP_SIZE))])
            for member, total in enumerate(sums):
                factor = broadcast(builder.load(builder.gep(entry, [_INDEX(member)])))
                builder.store(builder.call(multiply_add, [factor, weight, builder.load(total)]), total)
        for target, total in zip(targets, sums, strict=True):
            pointer = _get_vector_pointer(builder, out, target)
            builder.store(builder.fadd(builder.load(pointer, align=4), builder.load(total)), pointer, align=4)

    return types.void(packed, start, columns, factors, first, stop, out, out_offsets), generate_code
