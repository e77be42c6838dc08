import unittest

from pantry.stock import take


class Hidden(unittest.TestCase):
    def test_a_count_stops_at_zero(self):
        stock = {"rice": 2}
        take(stock, "rice", 5)
        assert stock == {"rice": 0}
