"""A stock is a dict from an item's name to its count."""


def parse(text):
    stock = {}
    for line in text.splitlines():
        name, count = line.split()
        stock[name] = int(count)
    return stock


def take(stock, name, count=1):
    stock[name] -= count


def shopping_list(stock):
    return sorted(name for name, count in stock.items() if count == 0)
