"""One vector instruction for compiled loops, which numba does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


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
