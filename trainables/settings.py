"""The base of every group of typed settings."""

from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
# A list may be written without its brackets.
CommaList = BeforeValidator(
    lambda value: [part.strip() for part in value.split(",")] if isinstance(value, str) else value
)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, serialize_by_alias=True)

    @classmethod
    def names(cls) -> set[str]:
        """The settings as users spell them."""
        return {field.alias or name for name, field in cls.model_fields.items()}

    def known_names(self) -> set[str]:
        """The same, with any that only an instance knows."""
        return self.names()

    def unused(self) -> set[str]:
        """The settings that the other settings leave without effect."""
        return set()

    def effective(self, *, defaults: bool = True) -> dict[str, Any]:
        """The values that have an effect; without `defaults`, only those that differ from the code's default."""
        unused = self.unused()
        values = self.model_dump(mode="json", exclude_defaults=not defaults)
        return {name: value for name, value in values.items() if name not in unused}
