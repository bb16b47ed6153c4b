"""Telling an outage from a lasting refusal, and both from one bad record."""

import re
import traceback
from collections.abc import Iterator

import requests
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import OperationalError

from dacmva.errors import DacmvaError

BUSY = (408, 429, 500, 502, 503, 504)  # the HTTP statuses that ask a client to come back
BAD_RECORD = (400, 404, 409, 413)
MESSAGE_LENGTH = 300


def is_outage(error: BaseException) -> bool:
    """Whether the same request may well succeed later, with nothing changed on our side."""
    if status := _http_status(error):
        return status in BUSY
    for cause in _chain(error):
        if isinstance(cause, requests.exceptions.SSLError | PermissionError):
            return False
        if isinstance(cause, OperationalError | OSError):  # a malformed URL is a ValueError too
            return not isinstance(cause, ValueError) and "readonly" not in str(cause)
    return False


def blames_the_record(error: Exception) -> bool:
    """Whether what was sent is at fault, so that sending it again is of no use."""
    if is_outage(error):
        return False
    if isinstance(error, MlflowException | requests.HTTPError):
        local = error.get_http_status_code() if isinstance(error, MlflowException) else None
        return (_http_status(error) or local) in BAD_RECORD
    return isinstance(error, LookupError | TypeError | ValueError | AttributeError | DacmvaError)


def one_line(error: BaseException) -> str:
    """The error in brief, without the password that a URI in it may hold."""
    text = re.sub(r"://\S*@", "://", " ".join(str(error).split()))
    if status := _http_status(error):
        text = f"HTTP {status}, {text}"
    elif not isinstance(error, MlflowException | DacmvaError):
        text = f"{type(error).__name__}: {text}"
    return text[:MESSAGE_LENGTH].rstrip(". ")


def _http_status(error: BaseException) -> int | None:
    """MLflow's error does not keep the answer, and reports a proxy's 403 in JSON as a 500."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        response = frame.f_locals.get("response")
        if isinstance(response, requests.Response) and not response.ok:
            return response.status_code
    return None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
