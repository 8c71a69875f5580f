"""Shares a benchmark's trials among processes."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter, validators

from placecell.daemon.cli.output import progress

Result = TypeVar("Result")
Cores = Annotated[
    int,
    Parameter(
        help="How many trials to run at once. It changes no result but the time.",
        validator=validators.Number(gte=1),
    ),
]


def each_result(
    function: Callable[..., Result], calls: Sequence[tuple[Any, ...]], cores: int, title: str
) -> Iterator[Result]:
    """`function`'s result for each tuple of arguments, in order."""
    call = partial(_call, function)
    if min(cores, len(calls)) <= 1:
        yield from progress(map(call, calls), title, len(calls))
        return
    with multiprocessing.get_context("spawn").Pool(min(cores, len(calls))) as pool:
        yield from progress(pool.imap(call, calls), title, len(calls))


def _call(function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    return function(*arguments)
