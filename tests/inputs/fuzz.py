"""`make fuzz NAME=test_queries`: one of the properties, driven by coverage, for a minute."""

import os
import sys
import tempfile

import atheris

with atheris.instrument_imports(include=["buslens"]):
    from inputs import test_any_input

os.chdir(tempfile.mkdtemp(prefix="buslens-fuzz-"))
fuzzed = getattr(test_any_input, sys.argv[1]).hypothesis.fuzz_one_input
atheris.Setup([sys.argv[0], "-max_total_time=60", "-len_control=0", *sys.argv[2:]], fuzzed)
atheris.Fuzz()
