"""Maps other common spellings of manifest keys and types to skillramp's own."""

from typing import Any

from skillramp.core.errors import InvalidFile
from skillramp.core.formats import validation
from skillramp.core.formats.coerce import is_null, spelling
from skillramp.core.formats.documents import Document

KEYS = {
    "input_schema": "parameters",
    "return_schema": "returns",
    "skill_id": "name",
    "owner_department": "owner",
    "visibility": "tier",
}
_VISIBILITIES = {"private": "L1", "team": "L2", "public": "L3"}
FORMATS = {"YYYY-MM-DD": "date"}
TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "dict": "object",
    "tuple": "array",
    "long": "integer",
    "double": "number",
    "arraylist": "array",
    "hashmap": "object",
}
# These words have no equivalent JSON Schema type, so the error suggests what to write.
TYPE_HINTS = {
    "date": "type: string, format: date",
    "datetime": "type: string, format: date-time",
    "enum": "type: string, enum: [a, b]",
    "text": "type: string",
}
KEYWORD_HINTS = {
    "nullable": "write `type: [string, null]`",
    "optional": "remove it: a parameter is optional unless it has `required: true`",
    "options": "did you mean 'enum'?",
    "choices": "did you mean 'enum'?",
    "min": "did you mean 'minimum'?",
    "max": "did you mean 'maximum'?",
}
ENTRY_FILES = ("run.py", "main.py")


def normalize_keys(document: Document) -> Document:
    """Returns the manifest with skillramp's own keys, keeping each key's line number."""
    known = validation.schema("skill")["properties"]
    written = {spelling(name, known) for name in document.data}
    renames = {**KEYS, "name": "title"} if "skill_id" in written else KEYS
    data: dict[str, Any] = {}
    new_names: dict[str | int, str] = {}
    for name, value in document.data.items():
        spelled = spelling(name, known)
        own = renames.get(spelled, spelled)
        value = value if is_null(value) else _normalize_value(document, name, spelled, value)
        if is_null(value) and own in known:
            continue
        if own in data and str(data[own]).lower() != str(value).lower():
            message = f"{name!r} gives {own!r} a second, different value"
            raise InvalidFile(document.problem((name,), message, "keep one of the two"))
        data[own], new_names[name] = value, own
    lines = {
        (new_names[place[0]], *place[1:]): line
        for place, line in document.lines.items()
        if place and place[0] in new_names
    }
    return Document(document.file, data, lines)


def _normalize_value(document: Document, name: str, spelled: str, value: Any) -> Any:
    if spelled == "visibility":
        if (tier := _VISIBILITIES.get(str(value).strip().lower())) is None:
            message = f"visibility must be one of {', '.join(_VISIBILITIES)}"
            raise InvalidFile(document.problem((name,), message, "they stand for L1, L2 and L3"))
        return tier
    if spelled == "changelog" and isinstance(value, list):
        return [_as_sentence(entry) for entry in value]
    if spelled == "return_schema" and isinstance(value, dict):
        # Some teams describe the whole envelope; `returns` describes only its data.
        fields = value.get("properties", value)
        if isinstance(fields, dict) and {"success", "data"} <= fields.keys():
            data = fields["data"]
            return data if isinstance(data, dict) else None if is_null(data) else {"type": data}
    return value


def _as_sentence(entry: Any) -> str:
    if isinstance(entry, dict):
        return ", ".join(f"{name}: {_as_sentence(value)}" for name, value in entry.items())
    return "; ".join(map(_as_sentence, entry)) if isinstance(entry, list) else str(entry)
