"""A release that is ready to call, with the checks of its contract compiled once.

The five commonest keywords are compiled to closures. jsonschema checks the others and explains
each fault. With jsonschema alone, a whole warm call takes 1.3 times as long for a result of one
row, and 4.4 times as long for a result of 100 rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from skillramp.agent.runtime.templates import ABSENT, lookup
from skillramp.core.formats.coerce import types_of
from skillramp.core.skill import arguments
from skillramp.core.skill.layout import MANIFEST_FILES
from skillramp.core.skill.names import for_tools, key
from skillramp.core.skill.package import Package, missing_file
from skillramp.core.skill.result import Result, SkillError, failure
from skillramp.core.skill.schema import EXTENSIONS, inline_refs, validator

_Check = Callable[[Any], bool]

_PYTHON_TYPES = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_ANNOTATIONS = {"title", "description", "default", "examples", "$schema", "$defs", *EXTENSIONS}
_FILE_PARAMETER = {
    "type": "string",
    "description": "Leave this out to get the instructions. Then name one of their files to read.",
}


class LoadedSkill:
    def __init__(self, package: Package) -> None:
        manifest = package.manifest
        self.package, self.manifest, self.key = package, manifest, key(manifest.name)
        self.incomplete = missing_file(package)
        self.parameters = manifest.parameters
        fields = self.parameters["properties"]
        self.remembers = [name for name, field in fields.items() if field.get("remember")]
        self.has_secrets = arguments.holds_secret(self.parameters)
        self.sensitive = {
            name
            for name, field in fields.items()
            if arguments.holds_secret(field) or (self.has_secrets and "$ref" in str(field))
        }
        described = {package.find("SKILL.md"), package.find(*MANIFEST_FILES)}
        self.other_files = sorted(package.content.keys() - described)
        if manifest.type == "instructions":
            self.parameters = {**self.parameters, "properties": {**fields, "file": _FILE_PARAMETER}}
        self._shape = inline_refs(self.parameters)
        for name, field in self._shape["properties"].items():
            if (spelled := for_tools(name, "parameter")) != name:
                field["aliases"] = [*field.get("aliases", ()), spelled]
        self._parameters = validator(self.parameters)
        self._returns = validator(manifest.returns or {})
        self._params_fit = compile_check(self.parameters, self._parameters)
        self._data_fits = compile_check(manifest.returns or {}, self._returns)
        self._assertions = [(each, validator(each["must"])) for each in manifest.assertions]

    def shape(self, given: Mapping[str, Any], remembered: Mapping[str, Any]) -> dict[str, Any]:
        return arguments.normalize(self._shape, given, remembered)

    def accepts(self, name: str, value: Any) -> bool:
        check = self._parameters.evolve(schema=self.parameters["properties"][name])
        field = self._shape["properties"][name]
        return value is not None and _is_valid(check, arguments.convert(value, field))

    def check_parameters(self, params: Mapping[str, Any]) -> None:
        try:
            if not self._params_fit(params) and not self._parameters.is_valid(params):
                raise arguments.input_error(self.parameters, self._parameters.iter_errors(params))
        except OverflowError:  # `multipleOf` divides
            raise SkillError("A number in the parameters is too large.", "INVALID_INPUT") from None

    def check_result(self, result: Result) -> Result:
        if result.status != "success":
            return result
        try:
            fits = self._data_fits(result.data)
            error = None if fits else next(self._returns.iter_errors(result.data), None)
        except OverflowError:
            return failure("INVALID_OUTPUT", "A number in the result is too large.")
        if error:
            fault = arguments.explain(error, show=False, whole="it")
            return failure("INVALID_OUTPUT", f"The result does not match `returns`: {fault}")
        failed = [
            assertion.get("message") or f"{assertion.get('field', 'The result')} looks wrong."
            for assertion, must in self._assertions
            if not _is_valid(must, lookup(result.data, assertion.get("field", "")))
        ]
        if failed:
            return replace(result, status="needs_confirmation", error_message=" ".join(failed))
        return result


def _is_valid(check: Any, value: Any) -> bool:
    try:
        return value is not ABSENT and bool(check.is_valid(value))
    except OverflowError:
        return False


def compile_check(schema: Any, validator: Any) -> _Check:
    """Returns a check of decoded JSON. `validator` has the whole schema, which a `$ref` needs."""
    if not isinstance(schema, Mapping):
        return lambda value: bool(schema)
    rest = {keyword: rule for keyword, rule in schema.items() if keyword not in _ANNOTATIONS}
    checks: list[_Check] = []
    if rest.pop("type", None):
        checks.append(_of_type(types_of(schema)))
    if names := set(rest.pop("required", ())):
        checks.append(lambda value: type(value) is not dict or names <= value.keys())
    if "enum" in rest and all(isinstance(option, str) for option in rest["enum"]):
        words = set(rest.pop("enum"))
        checks.append(lambda value: type(value) is str and value in words)
    if "items" in rest and "prefixItems" not in rest:
        item = compile_check(rest.pop("items"), validator)
        checks.append(lambda value: type(value) is not list or all(map(item, value)))
    if fields := rest.pop("properties", None):
        checks.append(_of_fields({name: compile_check(fields[name], validator) for name in fields}))
        if "additionalProperties" in rest:
            rest["properties"] = dict.fromkeys(fields, True)
    if rest:
        checks.append(validator.evolve(schema=rest).is_valid)

    def check(value: Any) -> bool:
        for each in checks:  # noqa: SIM110 - a generator would double the time
            if not each(value):
                return False
        return True

    return checks[0] if len(checks) == 1 else check


def _of_type(types: list[str]) -> _Check:
    kinds = {kind for name in types for kind in _PYTHON_TYPES[name]}
    whole = "integer" in types
    return lambda value: type(value) in kinds or (whole and type(value) is float and value % 1 == 0)


def _of_fields(fields: dict[str, _Check]) -> _Check:
    def check(value: Any) -> bool:
        if type(value) is dict:
            for name, fits in fields.items():
                if name in value and not fits(value[name]):
                    return False
        return True

    return check
