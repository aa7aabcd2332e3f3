"""Ties the rows of docs/reference/python/migrating.md to the tests that run them."""

import re

from .processes import ROOT


def rows_of(library):
    """The first cell of each row in the library's table."""
    page = (ROOT / "docs" / "reference" / "python" / "migrating.md").read_text()
    section = page.split(f"\n## {library}\n")[1].split("\n## ")[0]
    return re.findall(r"^\| (.*?) \|", section, re.MULTILINE)[1:]


class Rows:
    """A decorator that says which row a test is for."""

    def __init__(self, library):
        self._library, self._tested = library, []

    def __call__(self, row):
        self._tested.append(row)
        return lambda test: test

    def assert_all_are_tested(self):
        assert self._tested == rows_of(self._library)
