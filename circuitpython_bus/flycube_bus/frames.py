"""The radio frame: to, sender, version and kind, a body, then a CMAC tag over all of it."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Mac = Callable[[memoryview], memoryview | bytes]

VERSION = 1
MAX_SIZE = 255
HEADER_SIZE = 3
TAG_SIZE = 8
MIN_SIZE = HEADER_SIZE + TAG_SIZE
MAX_BODY = MAX_SIZE - MIN_SIZE
BROADCAST = 255

# The header's third byte: the version, then the kind.
COMMAND = VERSION << 4 | 1
RESULT = VERSION << 4 | 2
BEACON = VERSION << 4 | 3
CHUNK = VERSION << 4 | 4
CHUNK_POLL = VERSION << 4 | 5
POLL = VERSION << 4 | 6
STATUS = VERSION << 4 | 7
COMPLETE = VERSION << 4 | 8

#: Session, ticket number, request nonce, UTC second to run at (0 is now), opcode; then arguments.
COMMAND_HEAD = ">6sH4sIB"
#: Request nonce, outcome, session, next ticket number; then the reply.
RESULT_HEAD = ">4sB6sH"
#: Call sign, session; then the telemetry.
BEACON_HEAD = ">10s6s"
#: Where a STATUS frame says how many chunks it expects next. Bystanders read it too.
STATUS_EXPECTED_AT = HEADER_SIZE + 5

# A command's outcomes.
OUTCOMES = ("done", "scheduled", "refused", "failed", "stale", "taken")
DONE, SCHEDULED, REFUSED, FAILED, STALE, TAKEN = range(6)
#: How far ahead of the next ticket a command may be, for an operator who gets no replies.
TICKET_WINDOW = 64

#: A burst ends after this many chunks or this long, so that commands get their turn.
BURST_CHUNKS = 64
BURST_MS = 7000


def seal(frame: memoryview, size: int, mac: "Mac") -> int:
    """Put the tag after the first `size` bytes, and return the frame's whole size."""
    frame[size : size + TAG_SIZE] = mac(frame[:size])[:TAG_SIZE]
    return size + TAG_SIZE


def is_authentic(frame: memoryview, mac: "Mac") -> bool:
    size = len(frame) - TAG_SIZE
    if not HEADER_SIZE <= size <= MAX_SIZE - TAG_SIZE or frame[2] >> 4 != VERSION:
        return False
    expected = mac(frame[:size])
    # No early exit: the time taken must not tell how much of a guess was right.
    difference = 0
    for i in range(TAG_SIZE):
        difference |= expected[i] ^ frame[size + i]
    return difference == 0
