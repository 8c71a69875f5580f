"""The one table of a job's legal transitions."""

from placecell.daemon.protocol import JobState as State

DRIVING = frozenset({State.FETCHING, State.DELIVERING, State.RETURNING})
WAITING = frozenset({State.AWAITING_LOAD, State.AWAITING_RECEIPT, State.AWAITING_UNLOAD})
HELD = frozenset({State.PAUSED, State.INTERRUPTED, State.NEEDS_HELP})
"""A held job remembers the state that it `resumes_as`, and can also go wherever that one can."""

TRANSITIONS: dict[State, frozenset[State]] = {
    State.QUEUED: frozenset({State.FETCHING, State.DELIVERING, State.CANCELLED}),
    State.FETCHING: HELD | {State.FETCHING, State.AWAITING_LOAD, State.FAILED, State.CANCELLED},
    State.AWAITING_LOAD: HELD | {State.DELIVERING, State.FAILED, State.CANCELLED},
    State.DELIVERING: HELD
    | {State.DELIVERING, State.AWAITING_RECEIPT, State.RETURNING}
    | {State.DONE, State.RETURNED, State.FAILED, State.CANCELLED},
    State.AWAITING_RECEIPT: HELD | {State.DONE, State.RETURNING},
    State.RETURNING: HELD | {State.RETURNING, State.AWAITING_UNLOAD, State.DELIVERING, State.RETURNED},
    State.AWAITING_UNLOAD: HELD | {State.RETURNED, State.DELIVERING},
    State.DONE: frozenset(),
    State.RETURNED: frozenset(),
    State.FAILED: frozenset({State.QUEUED}),
    State.CANCELLED: frozenset(),
}


def is_legal(stage: State, held: bool, target: State) -> bool:
    return target in TRANSITIONS[stage] or (held and target is stage)
