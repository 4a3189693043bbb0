"""The one conversion of values to a column's type. A value converts exactly or gets a reason why it cannot."""

from transforms.cast.columns import cast
from transforms.cast.parser import Cast
from transforms.cast.spelling import Spelling

__all__ = ["Cast", "Spelling", "cast"]
