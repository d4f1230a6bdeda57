"""A vector of `LANES` float32 values for kernels, in portable LLVM IR (AVX-512, AVX2, SSE or NEON).

Vectors take `+ - * / <` with each other and with numbers; masks take `& ~`. Array positions are flat
offsets into C-contiguous arrays, and are checked when numba's bounds checks are on. Integers travel
through `load`, `store` and `pack` bit for bit.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from bigtsne.kernels.compiler import LANES

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FLOATS, _INTS, _BITS = (ir.VectorType(t, LANES) for t in (ir.FloatType(), _I32, ir.IntType(1)))
_RELAXED = ("contract", "nsz", "nnan")  # fuses multiply-adds, and lets a zero third axis fold away


class Vector(types.Type):
    pass


class Mask(types.Type):
    pass


_vector, _mask = Vector("bigtsne.Vector"), Mask("bigtsne.Mask")
register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
register_model(Mask)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BITS))


class _Emit:
    """The arguments of one call, and the IR that several primitives share."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.b, self.kinds, self.values = context, builder, signature.args, values

    def pick(self, u: Any, v: Any, lanes: Any) -> Any:
        return self.b.shuffle_vector(u, v, ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes)))

    def repeat(self, value: Any) -> Any:
        one = self.b.insert_element(ir.Constant(ir.VectorType(value.type, LANES), None), value, _I32(0))
        return self.pick(one, one, [0] * LANES)

    def number(self, i: int, kind: Any = types.int64) -> Any:
        return self.context.cast(self.b, self.values[i], self.kinds[i], kind)

    def vector(self, i: int) -> Any:
        return self.values[i] if self.kinds[i] == _vector else self.repeat(self.number(i, types.float32))

    def call(self, name: str, result: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        return self.b.call(cgutils.get_or_insert_function(self.b.module, kind, name), args)

    def address(self, i: int, at: Any, length: Any, kind: Any) -> Any:
        array = self.context.make_array(self.kinds[i])(self.context, self.b, self.values[i])
        if self.context.enable_boundscheck:
            for edge in (at, self.b.add(at, length)):
                with self.b.if_then(self.b.icmp_unsigned(">", edge, array.nitems), likely=False):
                    self.context.call_conv.return_user_exc(self.b, IndexError, ("lanes are out of bounds",))
        return self.b.bitcast(self.b.gep(array.data, [at]), kind.as_pointer())

    def count(self, mask: Any) -> Any:
        bits = self.b.bitcast(mask, ir.IntType(LANES))
        return self.b.ctpop(self.b.zext(bits, _I64))

    def first(self, count: Any) -> Any:
        few = self.b.trunc(self.call("llvm.smin.i64", _I64, count, _I64(LANES)), _I32)
        return self.b.icmp_signed("<", _INTS(list(range(LANES))), self.repeat(few))

    def fold(self, join: Callable[[Any, Any], Any]) -> Any:
        value, width = self.values[0], LANES
        while width > 1:
            width //= 2
            value = join(self.pick(value, value, range(width)), self.pick(value, value, range(width, 2 * width)))
        return self.b.extract_element(value, _I32(0))

    def lesser(self, u: Any, v: Any) -> Any:
        return self.b.select(self.b.fcmp_ordered("<", u, v), u, v)

    def greater(self, u: Any, v: Any) -> Any:
        return self.b.select(self.b.fcmp_ordered(">", u, v), u, v)


def _primitive(result: Any, arity: int) -> Callable[[Callable[[_Emit], Any]], Any]:
    def define(body: Callable[[_Emit], Any]) -> Any:
        def typed(*args: Any) -> Any:
            return result(*args), lambda *call: body(_Emit(*call))

        forms = {
            1: lambda _, a: typed(a),
            2: lambda _, a, b: typed(a, b),
            3: lambda _, a, b, c: typed(a, b, c),
            4: lambda _, a, b, c, d: typed(a, b, c, d),
        }
        forms[arity].__name__, forms[arity].__doc__ = body.__name__, body.__doc__
        return intrinsic(forms[arity])

    return define


def _operator(op: Any, result: Any, forms: list[tuple[Any, ...]], body: Callable[[_Emit], Any]) -> None:
    class Typing(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            fits = any(len(form) == len(args) and all(map(isinstance, args, form)) for form in forms)
            return result(*args) if fits else None

    infer_global(op)(Typing)
    for form in forms:
        lower_builtin(op, *form)(lambda *call: body(_Emit(*call)))


def _arithmetic(name: str) -> Callable[[_Emit], Any]:
    return lambda e: getattr(e.b, name)(e.vector(0), e.vector(1), flags=_RELAXED)


_PAIRS: list[tuple[Any, ...]] = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _operator(getattr(operator, _prefix + _name), _vector, _PAIRS, _arithmetic(_instruction))
_operator(operator.lt, _mask, _PAIRS, lambda e: e.b.fcmp_ordered("<", e.vector(0), e.vector(1)))
_operator(operator.and_, _mask, [(Mask, Mask)], lambda e: e.b.and_(*e.values))
_operator(operator.invert, _mask, [(Mask,)], lambda e: e.b.not_(e.values[0]))

splat = _primitive(_vector, 1)(lambda e: e.vector(0))
minimum = _primitive(_vector, 2)(lambda e: e.lesser(e.vector(0), e.vector(1)))
maximum = _primitive(_vector, 2)(lambda e: e.greater(e.vector(0), e.vector(1)))
where = _primitive(_vector, 3)(lambda e: e.b.select(e.values[0], e.vector(1), e.vector(2)))
sqrt = _primitive(_vector, 1)(lambda e: e.call(f"llvm.sqrt.v{LANES}f32", _FLOATS, e.values[0]))
total = _primitive(types.float32, 1)(lambda e: e.fold(e.b.fadd))
least = _primitive(types.float32, 1)(lambda e: e.fold(e.lesser))
most = _primitive(types.float32, 1)(lambda e: e.fold(e.greater))
count = _primitive(types.int64, 1)(lambda e: e.count(e.values[0]))
first = _primitive(_mask, 1)(lambda e: e.first(e.number(0)))  # the mask of the first n lanes
truncate = _primitive(_vector, 1)(lambda e: e.b.bitcast(e.b.fptosi(e.values[0], _INTS), _FLOATS))  # to int32 bits
widen = _primitive(_vector, 1)(lambda e: e.b.sitofp(e.b.bitcast(e.values[0], _INTS), _FLOATS))  # from int32 bits


@_primitive(_vector, 2)
def load(e: _Emit) -> Any:
    """load(array, at). A uint16 array holds non-negative float16 bits, zero or normal."""
    if e.kinds[0].dtype.bitwidth == 32:
        return e.b.load(e.address(0, e.number(1), _I64(LANES), _FLOATS), align=4)
    halves = e.b.load(e.address(0, e.number(1), _I64(LANES), ir.VectorType(ir.IntType(16), LANES)), align=2)
    shifted = e.b.shl(e.b.zext(halves, _INTS), _INTS([13] * LANES))
    return e.b.fmul(e.b.bitcast(shifted, _FLOATS), _FLOATS([2.0**112] * LANES))


@_primitive(types.none, 3)
def store(e: _Emit) -> Any:
    """store(array, at, vector)"""
    e.b.store(e.vector(2), e.address(0, e.number(1), _I64(LANES), _FLOATS), align=4)
    return e.context.get_dummy_value()


@_primitive(types.int64, 4)
def pack(e: _Emit) -> Any:
    """pack(array, at, vector, mask) writes the chosen lanes side by side, and nothing else; returns how many."""
    vector, mask = e.values[2:]
    chosen = e.count(mask)
    packed = e.call(f"llvm.experimental.vector.compress.v{LANES}f32", _FLOATS, vector, mask, _FLOATS(ir.Undefined))
    target = e.address(0, e.number(1), chosen, _FLOATS)
    e.call(f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), packed, target, _I32(4), e.first(chosen))
    return chosen


def _gather(width: int) -> Any:
    @_primitive(types.UniTuple(_vector, width), 4)
    def gather(e: _Emit) -> Any:
        """gather(table, column, rows, at): `width` columns of table[rows[at : at + LANES]], a vector each."""
        stride = e.b.extract_value(e.context.make_array(e.kinds[0])(e.context, e.b, e.values[0]).shape, 1)
        stride = _I64(2) if width == 2 else stride  # pairs come only from two-column tables
        rows, item = e.address(2, e.number(3), _I64(LANES), _I32), ir.VectorType(ir.FloatType(), width)
        starts = (e.b.mul(e.b.zext(e.b.load(e.b.gep(rows, [_I64(i)])), _I64), stride) for i in range(LANES))
        parts = [e.b.load(e.address(0, e.b.add(at, e.number(1)), _I64(width), item), align=4) for at in starts]
        while len(parts) > 1:
            parts = [e.pick(u, v, range(2 * u.type.count)) for u, v in zip(parts[::2], parts[1::2], strict=True)]
        columns = [e.pick(parts[0], parts[0], range(c, width * LANES, width)) for c in range(width)]
        return cgutils.pack_array(e.b, columns)

    return gather


gather2, gather4 = _gather(2), _gather(4)


@_primitive(types.int64, 1)
def claim(e: _Emit) -> Any:
    """claim(ticket) takes the next number from an int64 counter that threads share."""
    return e.b.atomic_rmw("add", e.address(0, _I64(0), _I64(1), _I64), _I64(1), "monotonic")
