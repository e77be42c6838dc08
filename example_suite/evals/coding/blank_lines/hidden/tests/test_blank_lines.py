import unittest

from pantry.stock import parse


class Hidden(unittest.TestCase):
    def test_blank_lines_are_passed_over(self):
        assert parse("rice 2\n\n  \nbeans 0") == {"rice": 2, "beans": 0}
