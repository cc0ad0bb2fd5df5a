"""Vector instructions for the loops over trees, which numba does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types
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
def rule_out(typing: Any, possible: Any, block: Any, row: Any, bar: Any, kept: Any) -> Any:
    """possible[block[row] > bar] &= kept, for contiguous arrays of `BLOCK` columns."""
    masks = types.Array(types.uint32, 1, "C")
    rows = types.Array(types.float32, 2, "C")
    if possible != masks or block != rows:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def start(kind: Any, array: Any) -> Any:
            data = context.make_array(kind)(context, builder, array).data
            return builder.bitcast(data, ir.VectorType(data.type.pointee, BLOCK).as_pointer())

        def repeat(value: Any) -> Any:
            lanes = ir.VectorType(value.type, BLOCK)(None)
            lanes = builder.insert_element(lanes, value, ir.IntType(32)(0))
            return builder.shuffle_vector(lanes, lanes, ir.VectorType(ir.IntType(32), BLOCK)(None))

        target = start(masks, arguments[0])
        values = builder.load(builder.gep(start(rows, arguments[1]), [arguments[2]]), align=4)
        goes_right = builder.fcmp_ordered(">", values, repeat(arguments[3]))
        before = builder.load(target, align=4)
        after = builder.select(goes_right, builder.and_(before, repeat(arguments[4])), before)
        builder.store(after, target, align=4)
        return context.get_dummy_value()

    return types.void(masks, rows, types.intp, types.float32, types.uint32), generate
