"""A plugin in Python. It needs no grant. To build and install it, from this folder:

    pip install componentize-py==0.25.1
    componentize-py -d ../../../wit -w plugin componentize close_words -o close_words.wasm
    combined-mcp plugin add close_words.wasm

For an editor or mypy, `componentize-py -d ../../../wit -w plugin bindings FOLDER` writes the types.
"""

# Import at the top: the component holds only the modules that were loaded while it was built.
import difflib
import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.tools import Reply
from wit_world.imports.types import Content_Text, Stop_Failed

CLOSE_WORDS = {
    "name": "closeWords",
    "description": "Find the candidates that are spelled most like a word, best first.",
    "annotations": {"readOnlyHint": True},
    "inputSchema": {
        "type": "object",
        "properties": {
            "word": {"type": "string"},
            "candidates": {"type": "array", "items": {"type": "string"}},
        },
        "required": ["word", "candidates"],
    },
}


def close_words(word: str, candidates: list[str]) -> str:
    matches = difflib.get_close_matches(word, candidates)
    if not matches:
        raise Err(Stop_Failed(f"no candidate is close to {word}"))
    return "\n".join(matches)


class Tools(exports.Tools):
    def describe(self) -> str:
        return json.dumps({"tools": [CLOSE_WORDS]})

    def call(self, name: str, arguments: str) -> Reply:
        # The host has checked the name and the arguments against what `describe` gave.
        text = close_words(**json.loads(arguments))
        return Reply(content=[Content_Text(text)], extra=None)
