import unittest

from pantry.stock import parse, shopping_list


class StockTest(unittest.TestCase):
    def test_lists_what_has_run_out(self):
        assert shopping_list(parse("rice 2\nbeans 0")) == ["beans"]
