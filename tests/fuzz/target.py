"""What a parser is to the fuzzer."""

from collections.abc import Callable
from typing import NamedTuple

from numaledger import Invalid


class Target(NamedTuple):
    """`build(stack, folder)` gives sound inputs, and a function that parses one and judges that."""

    build: Callable
    refusals: tuple

    def start(self, stack, folder):
        """The samples, and a function that says if an input is taken. Any exception is a bug."""
        samples, parse = self.build(stack, folder)

        def accepts(data):
            try:
                parse(data)
            except self.refusals as error:
                str(error).encode()  # It can be printed.
                return False
            return True

        return [one if isinstance(one, bytes) else one.encode() for one in samples], accepts


def target(*refusals):
    return lambda build: Target(build, refusals or (Invalid,))


def text(data):
    """As Python reads a command's arguments, which may be any bytes."""
    return data.decode(errors="surrogateescape")
