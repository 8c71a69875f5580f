"""What one of the doctor's checks found."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    verdict: Literal["ok", "warn", "FAIL"]
    subject: str
    text: str
    fix: str = ""
