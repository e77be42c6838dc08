"""`profile:<file>`: that text as the system prompt."""

from pytest_armeval.arms.kind import ArmKind, Context, Pinned, pinned_name
from pytest_armeval.arms.reading import locate, read_file, to_text
from pytest_armeval.errors import UsageError
from pytest_armeval.records import Part

MAX_MEGABYTES = 1


def _pin(text: str, context: Context) -> Pinned:
    path = locate("profile", text, context)
    system = to_text(read_file(path, MAX_MEGABYTES), path).strip()
    if not system:
        raise UsageError(f"arm profile:{text}: {path} is empty; for no prompt, use baseline")
    return Pinned(Part(pinned_name("profile", path.name, system), system=system), paths=(path,))


KINDS = (ArmKind("profile", ("profile:<file>",), _pin),)
