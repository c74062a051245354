"""This module adds a four-lane float32 vector type to Numba, so that a point occupies one SIMD register.

Arrays of points are C-contiguous (n, 4) float32, with 0 in the last lane. Vectors support `+`, `-` and `*`.
"""

import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, njit, types
from numba.extending import intrinsic, models, overload, register_model

from foldline.core.io.files import compute_content_hash

_SOURCE_DIRECTORY = Path(__file__).parent
_SOURCE_HASH = compute_content_hash(*sorted(_SOURCE_DIRECTORY.glob("*.py")))
_LLVM_INDEX = ir.IntType(32)
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), 4)

compile_inline = njit(inline="always", fastmath=True, error_model="numpy")


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Return `function` compiled with Numba, and cached under a hash of all source files in this package.

    Numba's own cache key would not detect an edit to a kernel that is called from another file.
    """
    original_cache_directory = config.CACHE_DIR
    config.CACHE_DIR = str(Path(original_cache_directory or _SOURCE_DIRECTORY / "__pycache__", _SOURCE_HASH))
    try:
        return njit(cache=True, fastmath=True, error_model="numpy")(function)
    finally:
        config.CACHE_DIR = original_cache_directory


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector4")


_NUMBA_VECTOR = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


def pad_points(points: np.ndarray) -> np.ndarray:
    """Return the (n, 3) `points` in the (n, 4) float32 layout that the kernels require."""
    padded_points = np.zeros((len(points), 4), np.float32)
    padded_points[:, :3] = points
    return padded_points


def _emit_row_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _LLVM_VECTOR.as_pointer()), [index])


def _emit_shuffle(builder: Any, value: Any, lane_order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_LLVM_INDEX, 4), lane_order))


def _emit_vector(context: Any, builder: Any, scalars: Any, scalar_types: Any) -> Any:
    vector = ir.Constant(_LLVM_VECTOR, [0.0] * 4)
    for lane_index, (scalar, scalar_type) in enumerate(zip(scalars, scalar_types, strict=True)):
        element = context.cast(builder, scalar, scalar_type, types.float32)
        vector = builder.insert_element(vector, element, _LLVM_INDEX(lane_index))
    return vector


def _emit_broadcast(context: Any, builder: Any, scalar: Any, scalar_type: Any) -> Any:
    return _emit_shuffle(builder, _emit_vector(context, builder, [scalar], [scalar_type]), [0] * 4)


@intrinsic
def load_row(_: Any, points: Any, index: Any) -> Any:
    """Return row `index` of the (n, 4) array `points` as a vector, without a bounds check."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_emit_row_pointer(context, builder, signature, args), align=4, typ=_LLVM_VECTOR)

    return _NUMBA_VECTOR(points, index), generate_code


@intrinsic
def store_row(_: Any, points: Any, index: Any, value: Any) -> Any:
    """Write the vector `value` to row `index` of the (n, 4) array `points`, without a bounds check. Return nothing."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _emit_row_pointer(context, builder, signature, args), align=4)

    return types.void(points, index, value), generate_code


@intrinsic
def make_vector(_: Any, x: Any, y: Any, z: Any) -> Any:
    """Return the vector with the components `x`, `y` and `z`, and 0 in the last lane."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_vector(context, builder, args, signature.args)

    return _NUMBA_VECTOR(x, y, z), generate_code


@intrinsic
def get_lane(_: Any, value: Any, index: Any) -> Any:
    """Return component `index` of the vector `value`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float32(value, index), generate_code


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    """Return the dot product of the vectors `left` and `right`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = builder.fmul(*args)
        for lane_order in ([2, 3, 0, 1], [1, 0, 3, 2]):
            total = builder.fadd(total, _emit_shuffle(builder, total, lane_order))
        return builder.extract_element(total, _LLVM_INDEX(0))

    return types.float32(left, right), generate_code


@intrinsic
def _rotate_lanes(_: Any, value: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_shuffle(builder, args[0], [1, 2, 0, 3])

    return _NUMBA_VECTOR(value), generate_code


@compile_inline
def cross(left: Any, right: Any) -> Any:
    """Return the cross product of the vectors `left` and `right`."""
    return _rotate_lanes(left * _rotate_lanes(right) - _rotate_lanes(left) * right)


def _overload_operator(operation: Callable[..., Any], instruction: str) -> None:
    """Implement `operation` for vectors with the LLVM `instruction`, broadcasting a scalar operand."""

    @intrinsic
    def apply_instruction(_: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = [
                value if value_type == _NUMBA_VECTOR else _emit_broadcast(context, builder, value, value_type)
                for value, value_type in zip(args, signature.args, strict=True)
            ]
            return getattr(builder, instruction)(*operands, flags=["fast"])

        return _NUMBA_VECTOR(left, right), generate_code

    def apply_operator(left: Any, right: Any) -> Any:
        return apply_instruction(left, right)

    @overload(operation)
    def select_implementation(left: Any, right: Any) -> Any:
        return apply_operator if _NUMBA_VECTOR in (left, right) else None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
