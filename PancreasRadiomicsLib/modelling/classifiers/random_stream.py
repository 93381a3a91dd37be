"""The uniform numbers of `numpy.random.default_rng(seed)`, generated inside a kernel.

Passing numpy's generator to a kernel takes longer than growing ten trees, and each number then costs two
indirect calls. Here the state of its PCG64 algorithm is an array, and the step is inlined.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from ...features.kernels.simd import Lowering
from ..scoring.predictors import Array

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645


def make_random_state(seed: int) -> Array:
    """Return the 128-bit state and increment of the generator, as four uint64 values."""
    return np.frombuffer(_expand_seed(seed), np.uint64).copy()


@lru_cache(maxsize=16)
def _expand_seed(seed: int) -> bytes:
    state = np.random.PCG64(seed).state["state"]
    return b"".join(state[key].to_bytes(16, "little") for key in ("state", "inc"))


@intrinsic
def draw_uniform(_typing_context: object, random_state: types.Array) -> Lowering:
    """Advance `random_state`, and return the next value of `Generator.random`."""

    def emit_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> ir.Value:
        int64 = ir.IntType(64)
        int128 = ir.IntType(128)
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        address = builder.bitcast(array.data, int128.as_pointer())
        increment = builder.load(builder.gep(address, [int64(1)]), align=8)
        state = builder.add(builder.mul(builder.load(address, align=8), int128(_MULTIPLIER)), increment)
        builder.store(state, address, align=8)
        # The output is the XOR of the state's halves, rotated right by its top six bits.
        high = builder.trunc(builder.lshr(state, int128(64)), int64)
        folded = builder.xor(high, builder.trunc(state, int64))
        rotation = builder.lshr(high, int64(58))
        left_shift = builder.and_(builder.neg(rotation), int64(63))
        bits = builder.or_(builder.lshr(folded, rotation), builder.shl(folded, left_shift))
        mantissa = builder.sitofp(builder.lshr(bits, int64(11)), ir.DoubleType())
        return builder.fmul(mantissa, ir.DoubleType()(2.0**-53))

    return types.float64(random_state), emit_code
