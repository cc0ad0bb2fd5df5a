"""What one request may hold and cost, and how one is refused."""

MAX_BODY = 2**20  # bytes
MAX_REPLY = 16 * 2**20  # bytes
MAX_LIST = 10_000  # candidates, exclusions, pairs or answers; and rows of a reply
MAX_HISTORY = 2000
MAX_N = 1000
MAX_USERS = 100  # or items, for similar
MAX_CERTIFIED = 10  # users
MAX_RULES = 20
MAX_LONG = 32  # long requests at once, in each worker
PATIENCE = 10  # seconds for a client to send a request, or to read more of a reply
STORE_WAIT = 2  # seconds for a look at the store, after which answers go on without it
GRACE = 5  # seconds for open requests to finish when the server stops
CLIENT_LEFT = 499  # the status as nginx counts it, which only the metrics see


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
