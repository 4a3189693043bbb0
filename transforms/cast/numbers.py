"""Parsers for integers, floats, decimals and booleans."""

import math
import re
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from transforms.cast.parser import BadValueError, Form, Parser, keep
from transforms.column_types import ColumnType
from transforms.text_buffers import Digits, has_letters, text_bytes

MOST_DIGITS = 1000  # On each side of the point.
_FINITE = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,5})?"
_NUMBER = re.compile(rf"{_FINITE}|nan|[+-]?inf(?:inity)?", re.IGNORECASE | re.ASCII)
_TRUE = ["true", "t", "yes", "y", "on", "1"]
_FALSE = ["false", "f", "no", "n", "off", "0"]


def integer_parser(target: ColumnType) -> Parser:
    limit = 2 ** (target.storage.bit_width - 1)
    safe_digits = f"[0-9]{{1,{len(str(limit)) - 1}}}"

    def convert(text: pa.Array) -> pa.Array:
        if text_bytes(text).max(initial=0) > ord("9"):
            raise pa.ArrowInvalid("Arrow would read 0xFFFFFFFF as -1")
        return text.cast(target.storage)

    def convert_decorated(text: pa.Array) -> pa.Array:
        return convert(pc.replace_substring_regex(text, r"^\+|\.0*$", ""))

    def parse_one(value: str) -> int:
        number = _number(value, "an integer")
        if not number.is_finite() or number != number.to_integral_value():
            raise BadValueError("is not an integer")
        if not -limit <= number < limit:
            raise BadValueError(f"is out of range for {target.name}")
        return int(number)

    forms = [Form(f"-?{safe_digits}", convert), Form(rf"[+-]?{safe_digits}(?:\.0*)?", convert_decorated)]
    return Parser(forms, parse_one)


def float_parser(target: ColumnType) -> Parser:
    exact_integers = 2.0 ** (53 if target.storage == pa.float64() else 24)

    def convert(text: pa.Array) -> pa.Array:
        values = text.cast(target.storage)
        size = pc.abs(values)
        lowest, highest = (bound.as_py() for bound in pc.min_max(size).values())
        if (lowest or _cannot_underflow(text)) and (highest or 0) < exact_integers and not pc.is_nan(values).true_count:
            return values
        # Arrow turns an overflow into infinity and an underflow into zero.
        return keep(values, pc.and_(pc.greater(size, 0.0), pc.less(size, exact_integers)))

    def parse_one(value: str) -> float:
        number = _number(value, "a number")
        if not number.is_finite() or not number:
            return float(number)
        nearest = pa.scalar(value).cast(target.storage)
        result: float = nearest.as_py()
        if not result or math.isinf(result):
            raise BadValueError(f"is out of range for {target.name}")
        if value.lstrip("+-").isdigit() and number not in (Decimal(result), Decimal(nearest.cast(pa.string()).as_py())):
            raise BadValueError(f"has more digits than {target.name} can hold")
        return result

    return Parser([Form(_FINITE, convert)], parse_one)


def _cannot_underflow(text: pa.Array) -> bool:
    """Whether the values are short and have no exponent, so that each zero was written as one."""
    return bool(text_bytes(text).max(initial=0) <= ord("9") and (pc.max(pc.binary_length(text)).as_py() or 0) <= 30)


def decimal_parser(target: ColumnType) -> Parser:
    """Its values are text that `Digits` can read, or NaN, Infinity and -Infinity."""
    whole, scale = (target.precision - target.scale, target.scale) if target.precision else (MOST_DIGITS, MOST_DIGITS)

    def convert(text: pa.Array) -> pa.Array:
        digits = Digits.of(text.drop_null())
        if digits is None and (odd := has_letters(text)).any():  # Such as exponents, which doubles have now and then.
            digits = Digits.of(text := keep(text, pa.array(~odd)))
        if digits is None or digits.whole.max(initial=0) > whole or digits.fraction.max(initial=0) > scale:
            raise pa.ArrowInvalid("not plain decimals of this size")
        return text

    def parse_one(value: str) -> str:
        number = _number(value, "a number")
        if number.is_nan() or (number.is_infinite() and not target.precision):
            return str(number)
        if number.is_infinite() or (number and number.adjusted() >= whole):
            raise BadValueError(f"is out of range for {target.name}")
        _, digits, exponent = number.as_tuple()
        if any(digits[max(0, len(digits) + int(exponent) + scale) :]):
            raise BadValueError(f"has more decimal places than {target.name} can hold")
        return f"{number:.{max(0, min(-int(exponent), scale))}f}"

    if whole < 1 or scale < 0:  # Such as numeric(3,3) or numeric(5,-2), where counting digits does not tell.
        return Parser([Form("", lambda text: pa.nulls(len(text), pa.string()))], parse_one)
    fraction = rf"(?:\.[0-9]{{1,{min(scale, 40)}}})?" if scale else ""
    return Parser([Form(f"-?[0-9]{{1,{min(whole, 40)}}}{fraction}", convert)], parse_one)


def boolean_parser() -> Parser:
    words, meanings = pa.array(_TRUE + _FALSE), pa.array([True] * len(_TRUE) + [False] * len(_FALSE))

    def convert(text: pa.Array) -> pa.Array:
        return meanings.take(pc.index_in(pc.ascii_lower(text), words))

    def parse_one(value: str) -> bool:
        raise BadValueError("is not a boolean (true/false, t/f, yes/no, y/n, on/off or 1/0)")

    return Parser([Form("[[:alnum:]]{1,5}", convert)], parse_one)


def _number(value: str, expected: str) -> Decimal:
    if not _NUMBER.fullmatch(value):
        raise BadValueError(f"is not {expected}")
    return Decimal(value)
