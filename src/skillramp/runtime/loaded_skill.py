"""A release that is ready to call, with the validators of its contract built once."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from skillramp.package.contract import arguments
from skillramp.package.contract.inline_refs import inline_refs
from skillramp.package.contract.schema import validator
from skillramp.package.layout import MANIFEST_FILES
from skillramp.package.names import for_tools, key
from skillramp.package.package import Package, missing_file
from skillramp.package.result import Result, SkillError, failure
from skillramp.runtime.schema_check import compile_check
from skillramp.runtime.templates import ABSENT, lookup

_FILE = {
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
            self.parameters = {**self.parameters, "properties": {**fields, "file": _FILE}}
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
