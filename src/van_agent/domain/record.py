"""The JSON encoding of ledger records and of the agent's own objects. Field names are in Portuguese, for operators."""

import json
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict

MAX_RECORD_BYTES = 1024**2


class Record(BaseModel):
    # Most runs read few kinds of record, so each validator is built on first use.
    model_config = ConfigDict(
        frozen=True, validate_by_name=True, serialize_by_alias=True, hide_input_in_errors=True, defer_build=True
    )

    max_bytes: ClassVar[int] = MAX_RECORD_BYTES
    omits_null_fields: ClassVar[bool] = True

    @classmethod
    def decode_json(cls, data: bytes) -> Self:
        """Raise ValueError if `data` is not such a record. `json.loads` accepts the BOM that Notepad adds."""
        try:
            return cls.model_validate(json.loads(data))
        except RecursionError as error:
            raise ValueError("JSON is nested too deeply") from error

    def encode_json(self) -> bytes:
        return f"{self.model_dump_json(indent=2, exclude_none=self.omits_null_fields)}\n".encode()

    def replace_fields(self, **changes: object) -> Self:
        return self.model_copy(update=changes)
