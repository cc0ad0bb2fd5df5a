"""Vector instructions for the loops over trees, which numba does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK = 64  # candidates that go through a tree together


@intrinsic
def add_four(typing: Any, sums: Any, at: Any, terms: Any, of: Any) -> Any:
    """sums[at] += terms[of], for contiguous float32 arrays of four columns."""
    rows = types.Array(types.float32, 2, "C")
    if sums != rows or terms != rows:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        four = ir.VectorType(ir.FloatType(), 4)

        def row(array: Any, index: Any) -> Any:
            data = context.make_array(rows)(context, builder, array).data
            return builder.gep(builder.bitcast(data, four.as_pointer()), [index])

        target = row(*arguments[:2])
        added = builder.load(row(*arguments[2:]), align=4)
        builder.store(builder.fadd(builder.load(target, align=4), added), target, align=4)
        return context.get_dummy_value()

    return types.void(rows, types.intp, rows, types.intp), generate


@intrinsic
def rule_out(
    typing: Any, possible: Any, block: Any, rows: Any, bars: Any, kept: Any, tree: Any
) -> Any:
    """From all bits set: possible[block[rows[k]] > bars[k]] &= kept[k], for every test k.

    The tests are the row `tree` of their tables. All arrays are contiguous, and the first two have
    `BLOCK` columns. `possible` stays in registers from the first test to the last.
    """
    kinds = possible, block, rows, bars, kept
    wanted = types.uint32, types.float32, types.int32, types.float32, types.uint32
    if [(kind.dtype, kind.layout) for kind in kinds] != [(dtype, "C") for dtype in wanted]:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, values, *tests = (
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(kinds, arguments[:-1], strict=True)
        )
        masks = ir.VectorType(ir.IntType(32), BLOCK)
        floats = ir.VectorType(ir.FloatType(), BLOCK)

        def repeat(value: Any) -> Any:
            lanes = ir.VectorType(value.type, BLOCK)(None)
            lanes = builder.insert_element(lanes, value, ir.IntType(32)(0))
            return builder.shuffle_vector(lanes, lanes, masks(None))

        left = cgutils.alloca_once_value(builder, masks([-1] * BLOCK))
        width = builder.extract_value(tests[0].shape, 1)
        with cgutils.for_range(builder, width) as loop:
            test = builder.add(builder.mul(arguments[-1], width), loop.index)
            row, bar, mask = (builder.load(builder.gep(own.data, [test])) for own in tests)
            line = builder.gep(builder.bitcast(values.data, floats.as_pointer()), [row])
            goes_right = builder.fcmp_ordered(">", builder.load(line, align=4), repeat(bar))
            before = builder.load(left)
            after = builder.select(goes_right, builder.and_(before, repeat(mask)), before)
            builder.store(after, left)
        builder.store(builder.load(left), builder.bitcast(target.data, masks.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.void(*kinds, types.intp), generate
