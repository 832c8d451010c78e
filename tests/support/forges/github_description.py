"""Checks traffic against GitHub's published OpenAPI description, from scripts/install-github-openapi."""

import functools
import json
import re
from pathlib import Path

from openapi_core import Config, OpenAPI
from openapi_core.testing import MockRequest, MockResponse

FILE = Path(__file__).parents[3] / ".tools/github-openapi/api.github.com.json"
_FILLERS = {"integer": 1, "number": 1, "boolean": False, "array": []}
_FORMATS = {"uri": "https://example.com/", "date-time": "2020-01-01T00:00:00Z", "email": "a@example.com"}


class Description:
    """The part of the description that is about some operations, each given as (method, path)."""

    def __init__(self, operations):
        assert FILE.exists(), "run scripts/install-github-openapi"
        self._whole, part = json.loads(FILE.read_bytes()), {"paths": {}, "components": {}}
        for method, path in operations:
            part["paths"].setdefault(path, {})[method.lower()] = self._whole["paths"][path][method.lower()]
        self._add_what_is_named(part["paths"], part["components"])
        self._whole = part | {key: self._whole[key] for key in ("openapi", "info", "servers")}
        self._api = OpenAPI.from_dict(self._whole, Config(spec_validator_cls=None))

    def _add_what_is_named(self, value, components):
        for group, name in re.findall(r'"#/components/(\w+)/([^"]+)"', json.dumps(value)):
            if name not in components.setdefault(group, {}):
                components[group][name] = self._whole["components"][group][name]
                self._add_what_is_named(components[group][name], components)

    def check_request(self, operation, path, request):
        """Fail unless the request is valid, and has no parameter or field that is not described."""
        self._api.validate_request(self._request(path, request))
        described = self._operation(operation)
        names = {self._resolved(each)["name"] for each in described.get("parameters", ())}
        assert request.query.keys() <= names, f"not described: {request.query.keys() - names}"
        if request.body:
            self._completed(described["requestBody"]["content"]["application/json"]["schema"], request.json)

    def checked_reply(self, operation, path, request, response):
        """Add the required fields that a reply leaves out. Fail if it is invalid, or invents a field."""
        described = self._resolved(self._operation(operation)["responses"][str(response.status)])
        if schema := described.get("content", {}).get("application/json", {}).get("schema"):
            response.body = json.dumps(self._completed(schema, json.loads(response.body))).encode()
        reply = MockResponse(response.body, response.status, response.headers)
        self._api.validate_response(self._request(path, request), reply)
        return response

    def describes(self, operation, status):
        return str(status) in self._operation(operation)["responses"]

    def _request(self, path, request):
        return MockRequest(
            "https://api.github.com", request.method, path, args=request.query, data=request.body or None
        )

    def _operation(self, operation):
        return self._whole["paths"][operation[1]][operation[0].lower()]

    def _resolved(self, node):
        while "$ref" in node:
            node = functools.reduce(dict.get, node["$ref"].split("/")[1:], self._whole)
        return node

    def _completed(self, schema, value):
        schema = self._resolved(schema)
        if "properties" not in schema and (choices := schema.get("oneOf") or schema.get("anyOf")):
            choices = map(self._resolved, choices)
            fitting = (each for each in choices if (each.get("type") == "object") == isinstance(value, dict))
            return self._completed(next(fitting), value)
        if isinstance(value, list):
            return [self._completed(schema["items"], each) for each in value]
        if not isinstance(value, dict):
            return value
        fields = schema.get("properties", {})
        assert value.keys() <= fields.keys(), f"not described: {value.keys() - fields.keys()}"
        missing = {key: self._filler(fields[key]) for key in schema.get("required", ()) if key not in value}
        return missing | {key: self._completed(fields[key], each) for key, each in value.items()}

    def _filler(self, schema):
        schema = self._resolved(schema)
        if schema.get("nullable"):
            return None
        if choices := schema.get("oneOf") or schema.get("anyOf"):
            return self._filler(choices[0])
        if "enum" in schema:
            return schema["enum"][0]
        if schema.get("type") == "object":
            return self._completed(schema, {})
        return _FILLERS.get(schema.get("type"), _FORMATS.get(schema.get("format"), "x"))


described = functools.cache(Description)
