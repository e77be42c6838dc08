import sys
from pathlib import Path

from pantry.stock import parse, shopping_list

print("\n".join(shopping_list(parse(Path(sys.argv[1]).read_text()))))
