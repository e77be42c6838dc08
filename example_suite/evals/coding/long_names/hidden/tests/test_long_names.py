import unittest

from pantry.stock import parse


class Hidden(unittest.TestCase):
    def test_a_name_may_have_spaces(self):
        assert parse("olive oil 3") == {"olive oil": 3}
