"""One target under atheris: `python -m tests.fuzz.guided TARGET FOLDER [libFuzzer's options]`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from random import Random

import atheris

from tests.fuzz.mutation import mutated


def main(name, folder, *options):
    stack = ExitStack()  # Never closed: libFuzzer ends the process.
    with atheris.instrument_imports(include=["numaledger"]):
        from tests.fuzz.targets import TARGETS

        samples, accepts = TARGETS[name].start(stack, Path(folder))
        assert all(map(accepts, samples))  # Some modules load only when they are used.
    (corpus := Path(folder, "corpus")).mkdir(exist_ok=True)
    for number, sample in enumerate(samples):
        (corpus / f"sample-{number}").write_bytes(sample)

    def mutate(data, size, seed):
        return (
            mutated(data, samples, Random(seed))[:size] if seed % 2 else atheris.Mutate(data, size)
        )

    def run(data):
        accepts(data)

    arguments = [name, str(corpus), f"-artifact_prefix={folder}/", "-max_len=32768", *options]
    atheris.Setup(arguments, run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
