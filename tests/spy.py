"""Runs a launcher, and saves its graph and options as the runner gets them: `python spy.py MODULE OPTION...`."""

import base64
import bz2
import re
import runpy
import sys
import zlib
from contextlib import suppress
from pathlib import Path


def unpacked(data):
    """With the contents of each pickle, which Beam compresses and encodes."""
    parts = [data]
    for encoded in re.findall(rb"(?:QlpoO|eN)[A-Za-z0-9+/]{20,}", data):
        for decompressor in (bz2.BZ2Decompressor(), zlib.decompressobj()):
            with suppress(OSError, zlib.error):
                parts.append(unpacked(decompressor.decompress(base64.b64decode(encoded + b"A" * (-len(encoded) % 4)))))
    return b"\n".join(parts)


def save_each_pipeline():
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    run = FnApiRunner.run_via_runner_api

    def run_and_save(runner, proto, options):
        Path("pipeline.bin").write_bytes(unpacked(proto.SerializeToString()) + repr(options.get_all_options()).encode())
        return run(runner, proto, options)

    FnApiRunner.run_via_runner_api = run_and_save


if __name__ == "__main__":
    save_each_pipeline()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")
