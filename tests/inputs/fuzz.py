"""`make fuzz`: each property in turn, driven by coverage, for a minute. `NAME=test_queries` picks one."""

import inspect
import logging
import os
import subprocess
import sys
import tempfile

import atheris

with atheris.instrument_imports(include=["buslens"]):
    from inputs import test_any_input

NAMES = [name for name in vars(test_any_input) if name.startswith("test_")]


def fuzz(name, options):
    test = getattr(test_any_input, name).hypothesis
    takes_text = list(inspect.signature(test.inner_test).parameters) == ["text"]

    def run(data):
        test.fuzz_one_input(data)
        # As text too, so that the fuzzer's own spellings reach the parser, and not only the strategy's.
        if takes_text:
            test.inner_test(data.decode(errors="replace"))

    # Most damaged messages are logged as dead letters, which would bury the fuzzer's output.
    logging.getLogger().addHandler(logging.NullHandler())
    # A failing input is written here, and so must outlive the run.
    os.chdir(tempfile.mkdtemp(prefix="buslens-fuzz-"))
    print(f"{name}, in {os.getcwd()}", flush=True)
    atheris.Setup([sys.argv[0], "-max_total_time=60", "-len_control=0", "-max_len=256", *options], run)
    atheris.Fuzz()


options = [argument for argument in sys.argv[1:] if argument.startswith("-")]
match [argument for argument in sys.argv[1:] if argument not in options]:
    case []:
        # atheris ends the process when it is done.
        sys.exit(
            any(subprocess.call([sys.executable, "-m", "inputs.fuzz", name, *options]) for name in NAMES)
        )
    case [name] if name in NAMES:
        fuzz(name, options)
    case _:
        sys.exit(f"NAME is one of {', '.join(NAMES)}.")
