"""The simple commands of a line, from tree-sitter-bash."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from pytest_armeval.shell.here_documents import HereDocument, here_documents

if TYPE_CHECKING:
    from tree_sitter import Node

Words = tuple[str, ...]

# The most that Linux lets `bash -c` be given. The parser's time can grow with its square.
MAX_BYTES = 128 << 10
_COMMANDS = ("command", "declaration_command", "unset_command")
_ENDS_IN_A_COMMAND = ("list", "pipeline", "negated_command")
_JOINED = ("command_name", "concatenation", "variable_assignment", "translated_string")
_TO_ASCII = bytes(byte if 0 < byte < 128 else ord("_") for byte in range(256))
_MOST_PARSES = 16


def simple_commands(line: str) -> list[Words | HereDocument] | None:
    """In the order that they start, with quotes removed. None if the line cannot be parsed.

    A here-document follows the command that reads it.
    """
    source = line.encode(errors="replace")
    if len(source) > MAX_BYTES or not (parsed := _parse(source)):
        return None
    root, documents = parsed
    found: list[Words | HereDocument] = []
    functions: dict[str, Node] = {}
    # A node, with the arguments that follow its redirection, or a command whose turn has come.
    stack: list[tuple[Node, list[Node]] | list[str] | HereDocument] = [(root, [])]
    while stack:
        if isinstance(item := stack.pop(), HereDocument):
            found.append(item)
            continue
        if isinstance(item, list):
            found.append(tuple(item))
            if item[0] in functions:
                stack.append((functions.pop(item[0]), []))
            continue
        node, trailing = item
        children = node.children
        # The grammar takes the gap in `a` `b` for one token, and guesses where an open text ends.
        if node.type in ("``", "heredoc_redirect"):
            return None
        if node.type == "<" and node.start_byte in documents:
            found.append(documents[node.start_byte])
        if node.type == "function_definition":
            name = next(child for child in children if child.type == "word")
            functions[_text(name, source)] = node.child_by_field_name("body") or name
            continue
        if node.type in _COMMANDS:
            stack += _here_strings(children, source)
            stack += reversed(_split([*children, *trailing], source))
        pending: list[tuple[Node, list[Node]]] = [(child, []) for child in children]
        if node.type == "redirected_statement":
            pending[0][1].extend([*_arguments_among(children[1:]), *trailing])
        elif node.type in _ENDS_IN_A_COMMAND:
            pending[-1][1].extend(trailing)
        stack += reversed(pending)
    return found


def _here_strings(nodes: Sequence["Node"], source: bytes) -> Iterator[HereDocument]:
    """As quoted documents, since the grammar finds their substitutions by itself."""
    for node in nodes:
        if node.type == "herestring_redirect":
            place = slice(node.start_byte, node.end_byte)
            yield HereDocument(place, place, _text(node.children[-1], source), quoted=True)


def _parse(source: bytes) -> tuple["Node", dict[int, HereDocument]] | None:
    """The tree, in which a here-document is a plain `<`, and those documents by their places."""
    from tree_sitter import Language, Parser
    from tree_sitter_bash import language

    mistaken: set[int] = set()
    for _ in range(_MOST_PARSES):
        documents = {each.operator.start: each for each in here_documents(source, mistaken)}
        root = Parser(Language(language())).parse(_masked(source, documents.values())).root_node
        if (at := next((at for at in documents if not _redirects(root, at)), None)) is None:
            return None if root.has_error else (root, documents)
        mistaken.add(at)
    return None


def _redirects(root: "Node", at: int) -> bool:
    node = root.descendant_for_byte_range(at, at + 1)
    return bool(node and node.parent and (node.type, node.parent.type) == ("<", "file_redirect"))


def _masked(source: bytes, documents: Iterable[HereDocument]) -> bytes:
    """The line with what misleads the grammar replaced, byte for byte.

    Its scanner indexes a table of 256 entries by code point. It takes what follows an argument `==`
    for a regex, and fails on a lone `$`.
    """
    masked = bytearray(source.translate(_TO_ASCII))
    for each in documents:
        masked[each.operator] = b"<".ljust(len(masked[each.operator]), b"_")
        masked[each.lines] = b" " * len(masked[each.lines])
    return re.sub(rb"\$(?=[;|&)])", b"_", re.sub(rb"(?<=\s)==(?![^\s;|&)])", b"!=", masked))


def _arguments_among(redirections: Sequence["Node"]) -> Iterator["Node"]:
    """The grammar gives `b` in `a > file b` to the redirection."""
    for node in redirections:
        yield from node.children_by_field_name("destination")[1:]


def _split(nodes: Sequence["Node"], source: bytes) -> list[list[str]]:
    """A command's words. After a long pipeline, the grammar may run two lines into one command."""
    lines: list[list[str]] = [[]]
    end = nodes[0].start_byte
    for node in nodes:
        gap = source[end : node.start_byte].replace(b"\\\n", b"")
        end = node.end_byte
        if b"\n" in gap or source.startswith(b"\n", node.start_byte):
            lines.append([])
        if node.type.endswith("_redirect") or node.type in ("comment", "subshell"):
            continue
        if lines[-1] and not gap:
            lines[-1][-1] += _text(node, source)
        else:
            lines[-1].append(_text(node, source))
    return [words for words in lines if words]


def _text(node: "Node", source: bytes) -> str:
    """A word less its quotes and escapes. Expansions stay as they were typed."""
    if node.type in _JOINED:
        return "".join(_text(child, source) for child in node.children)
    text = source[node.start_byte : node.end_byte].decode(errors="replace")
    match node.type:
        case "word":
            return re.sub(r"\\\n|\\(.)", r"\1", text.lstrip())
        case "raw_string":
            return text[1:-1]
        case "string":
            return re.sub(r'\\\n|\\([$`"\\])', r"\1", text.lstrip()[1:-1])
        case "ansi_c_string":
            escape = r"""\\[abfnrtv\\'"]"""
            return re.sub(escape, lambda at: codecs.decode(at[0], "unicode_escape"), text[2:-1])
    return text
