"""Command-line options that several benchmarks share."""

from typing import Annotated

from cyclopts import Parameter, validators

Seed = Annotated[int, Parameter(validator=validators.Number(gte=0))]
Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]
Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]
