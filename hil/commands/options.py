"""Options that several of the rig's commands share."""

from typing import Annotated

from cyclopts import Parameter, validators

FloorName = Annotated[
    str, Parameter(help="A ROS map-server YAML, or a built-in floor: `office`, `thesis`, `generated:SEED`.")
]
Seed = Annotated[
    int,
    Parameter(
        help="Picks the stations, the teaching drive and the jobs.", validator=validators.Number(gte=0)
    ),
]
People = Annotated[
    int, Parameter(help="How many people walk about.", validator=validators.Number(gte=0, lte=100))
]
Count = Annotated[int, Parameter(validator=validators.Number(gte=0))]
