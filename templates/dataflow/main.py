"""What a Flex Template's launcher runs."""

import os
import runpy
import sys

from pipelines.flex import as_options

sys.argv[1:] = [os.environ["BEAMLOAD_TEMPLATE"], *as_options(sys.argv[1:])]
runpy.run_module("pipelines.run", run_name="__main__")
