"""The JSON Schema of a preset's file, for editors."""

from typing import Any

from vlmkit.preset import Preset


def preset_schema() -> dict[str, Any]:
    schema = Preset.model_json_schema()
    fields = schema["properties"]
    del fields["name"]  # it is the file's
    for field in fields.values():
        # TOML has no null.
        for choice in field.get("anyOf", []):
            if choice.get("type") == "null":
                choice.update(type="string", const="none")
        if field.get("default", "") is None:
            field["default"] = "none"
    parent = {"type": "string", "description": "The name or path of the preset to start from."}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "vlmkit preset",
        "properties": {"extends": parent, **fields},
        "required": [],
        "anyOf": [{"required": ["extends"]}, {"required": schema["required"]}],
    }
