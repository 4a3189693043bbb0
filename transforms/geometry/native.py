"""PostgreSQL's own point, path and polygon, which need no extension."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from transforms.cast.parser import keep

NATIVE_TYPES = {"Point": "point", "LineString": "path", "Polygon": "polygon"}
_BRACKETS = {"point": ("", ""), "path": ("[", "]"), "polygon": ("(", ")")}


def spell(type_name: str, corners: NDArray[np.float64], counts: NDArray[np.intp]) -> pa.Array:
    """`counts` tells how many of the corners each row has. A row with none is NULL."""
    x, y = (pa.array(corners[:, axis]).cast(pa.string()) for axis in (0, 1))
    offsets = pa.array(np.append(0, np.cumsum(counts)), pa.int32())
    lists = pa.ListArray.from_arrays(offsets, pc.binary_join_element_wise("(", x, ",", y, ")", ""))
    opener, closer = _BRACKETS[type_name]
    return keep(pc.binary_join_element_wise(opener, pc.binary_join(lists, ","), closer, ""), pa.array(counts > 0))
