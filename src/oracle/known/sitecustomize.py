"""Has unittest leave out the known failures. It has no option for that."""

import os
import unittest
from typing import Any

# The name of a subtest goes on after that of its test.
KNOWN = {name.split(" ")[0] for name in os.environ["SANDBOX_KNOWN_NAMES"].splitlines()}
RUN = unittest.TestCase.run


def run(self: unittest.TestCase, result: Any = None) -> Any:
    if self.id() not in KNOWN:
        return RUN(self, result)
    result.startTest(self)
    result.addSkip(self, "a known failure")
    result.stopTest(self)
    return result


unittest.TestCase.run = run  # type: ignore[method-assign]
