"""A release that is ready to call, with the checks of its contract compiled once.

The six commonest keywords are compiled to closures. jsonschema checks the others and explains
each fault. With jsonschema alone, a whole warm call takes 1.3 times as long for a result of one
row, and 4.4 times as long for a result of 100 rows.
"""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from skillramp.core.formats.coerce import types_of
from skillramp.core.patterns import TooSlow
from skillramp.core.skill import arguments
from skillramp.core.skill.conversion import Converter, ValueCheck
from skillramp.core.skill.layout import MANIFEST_FILES
from skillramp.core.skill.names import for_tools, key
from skillramp.core.skill.package import Package, missing_file
from skillramp.core.skill.result import Result, SkillError, failure
from skillramp.core.skill.schema import EXTENSIONS
from skillramp.core.skill.schema_parts import (
    ANNOTATIONS,
    fields_of,
    holds_secret,
    outline,
    secret_fields,
)
from skillramp.core.skill.schema_validator import one_check, validator
from skillramp.core.skill.sensitive_values import hide
from skillramp.core.skill.templates import ABSENT, lookup

_PYTHON_TYPES = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_ANNOTATIONS = {"default", *ANNOTATIONS, *EXTENSIONS}
_UNCHECKABLE = (OverflowError, RecursionError, TooSlow)
_FILE_PARAMETER = {
    "type": "string",
    "description": "Leave this out to get the instructions. Then name one of their files to read.",
}


class LoadedSkill:
    def __init__(self, package: Package) -> None:
        manifest = package.manifest
        self.package, self.manifest, self.key = package, manifest, key(manifest.name)
        self.incomplete = missing_file(package)
        self.parameters, returns = manifest.parameters, manifest.returns or {}
        self.fields, self.returns = fields_of(self.parameters), outline(returns, returns)
        self.remembers = [name for name, field in self.fields.items() if field.get("remember")]
        self.has_secrets = holds_secret(self.parameters)
        self.sensitive = secret_fields(self.parameters)
        described = {package.find("SKILL.md"), package.find(*MANIFEST_FILES)}
        self.other_files = sorted(package.content.keys() - described)
        if manifest.type == "instructions":
            fields = {**self.parameters["properties"], "file": _FILE_PARAMETER}
            self.parameters = {**self.parameters, "properties": fields}
        spelled = {for_tools(name, "parameter"): name for name in self.fields}
        self._real_names = {tool: name for tool, name in spelled.items() if tool != name}
        self._parameters, self._returns = validator(self.parameters), validator(returns)
        check_for = partial(compile_check, validator=self._parameters)
        self._converter = Converter(self.parameters, check_for)
        self._params_fit = check_for(self.parameters)
        self._data_fits = compile_check(returns, self._returns)
        self._assertions = [(each, validator(each["must"])) for each in manifest.assertions]
        # Most contracts have nothing that can be slow, and their calls are spared the set-up.
        text = repr([self.parameters, returns, manifest.assertions])
        can_be_slow = "'pattern" in text or "'$ref'" in text
        self._bounded = one_check if can_be_slow else _unbounded

    def with_real_names(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Undoes the renaming of the parameters whose names a tool's definition cannot have."""
        renamed = {self._real_names[n]: given[n] for n in given if n in self._real_names}
        return renamed | {n: given[n] for n in given if n not in self._real_names}

    def shape(self, given: Mapping[str, Any], remembered: Mapping[str, Any]) -> dict[str, Any]:
        if self._real_names:
            given = self.with_real_names(given)
        try:
            with self._bounded():
                return self._converter.convert(given, remembered)
        except _UNCHECKABLE as error:
            raise SkillError(_why_unchecked("parameters", error), "INVALID_INPUT") from None

    def accepts(self, name: str, value: Any) -> bool:
        try:
            with self._bounded():
                return value is not None and self._converter.accepts(name, value)
        except _UNCHECKABLE:
            return False

    def has_default(self, name: str) -> bool:
        return self.accepts(name, self.fields.get(name, {}).get("default"))

    def check_parameters(self, params: Mapping[str, Any], secrets: Collection[str] = ()) -> None:
        try:
            with self._bounded():
                if not self._params_fit(params) and not self._parameters.is_valid(params):
                    errors = self._parameters.iter_errors(params)
                    # A long value is quoted in part, and that part would not be recognised.
                    show = not self.has_secrets and hide(params, secrets) == params
                    raise arguments.input_error(self.parameters, errors, show=show)
        except _UNCHECKABLE as error:
            raise SkillError(_why_unchecked("parameters", error), "INVALID_INPUT") from None

    def check_result(self, result: Result) -> Result:
        if result.status != "success":
            return result
        with self._bounded():
            try:
                fits = self._data_fits(result.data)
                errors = () if fits else arguments.causes(self._returns.iter_errors(result.data))
                for error in errors:
                    fault = arguments.explain(error, show=False, whole="it")
                    message = f"The result does not match `returns`: {fault}"
                    return failure("INVALID_OUTPUT", message)
            except _UNCHECKABLE as cause:
                return failure("INVALID_OUTPUT", _why_unchecked("result", cause))
            failed = [_failure_of(each, must, result.data) for each, must in self._assertions]
        if message := " ".join(filter(None, failed)):
            return replace(result, status="needs_confirmation", error_message=message)
        return result


def _unbounded() -> AbstractContextManager[None]:
    return nullcontext()


def _why_unchecked(what: str, error: Exception) -> str:
    if isinstance(error, OverflowError):  # `multipleOf` divides
        return f"A number in the {what} is too large."
    cause = "the schema's references go too deep" if isinstance(error, RecursionError) else error
    return f"The {what} could not be checked: {cause}."


def _failure_of(assertion: Mapping[str, Any], must: Any, data: Any) -> str | None:
    value = lookup(data, assertion.get("field", ""))
    try:
        if value is not ABSENT and must.is_valid(value):
            return None
    except _UNCHECKABLE as error:
        return _why_unchecked("result", error)
    return assertion.get("message") or f"{assertion.get('field', 'The result')} looks wrong."


def compile_check(schema: Any, validator: Any) -> ValueCheck:
    """Returns a check of decoded JSON. `validator` has the whole schema, which a `$ref` needs."""
    if not isinstance(schema, Mapping):
        return lambda value: bool(schema)
    rest = {keyword: rule for keyword, rule in schema.items() if keyword not in _ANNOTATIONS}
    checks: list[ValueCheck] = []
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
    if branches := [compile_check(each, validator) for each in rest.pop("anyOf", ())]:
        checks.append(lambda value: any(fits(value) for fits in branches))
    if rest:
        checks.append(validator.evolve(schema=rest).is_valid)

    def check(value: Any) -> bool:
        for each in checks:  # noqa: SIM110 - a generator would double the time
            if not each(value):
                return False
        return True

    return checks[0] if len(checks) == 1 else check


def _of_type(types: list[str]) -> ValueCheck:
    kinds = {kind for name in types for kind in _PYTHON_TYPES[name]}
    whole = "integer" in types
    return lambda value: type(value) in kinds or (whole and type(value) is float and value % 1 == 0)


def _of_fields(fields: dict[str, ValueCheck]) -> ValueCheck:
    def check(value: Any) -> bool:
        if type(value) is dict:
            for name, fits in fields.items():
                if name in value and not fits(value[name]):
                    return False
        return True

    return check
