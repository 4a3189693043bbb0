"""Beamload in Beam YAML: its provider, and the parameters of templates."""

import sys
from importlib.util import find_spec
from types import ModuleType

if find_spec("pandas") is None:
    # Beam YAML imports these without using them. They need pandas, which would slow the start of every load.
    for _unused in ("apache_beam.dataframe", "apache_beam.dataframe.io"):
        sys.modules.setdefault(_unused, ModuleType(_unused))
