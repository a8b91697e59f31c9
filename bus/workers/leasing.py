"""Leasing a row that was read rather than claimed."""

from msgspec import Struct
from msgspec.structs import replace

from ..messages.headers import encode_headers
from ..stores.contract import MAIN_LANE, Update, moved
from .job import Job


class Leaser(Struct, frozen=True):
    worker: str
    length: float

    def lease(self, job: Job, now: float, *, with_headers: bool = False) -> Update:
        """The job then holds the row as `claim` gives it: with its new token, and its place in the queue."""
        headers = encode_headers(job.envelope.headers) if with_headers else job.row.headers
        update = moved(
            job.row, state="leased", lane=MAIN_LANE, owner=self.worker, due=now + self.length, headers=headers
        )
        job.row = replace(update.row, due=job.row.due)
        return update
