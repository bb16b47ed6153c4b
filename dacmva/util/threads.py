"""Blocking calls side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_threads(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    stop: Callable[[Exception | None], None],
    most: int | None = None,
) -> list[Result]:
    """`work` on each item. The first failure, or Ctrl-C, calls `stop` to release the others."""
    if len(items) <= 1:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(most or len(items))
    try:
        futures = [pool.submit(work, item) for item in items]
        for future in wait(futures, return_when=FIRST_EXCEPTION).done:
            future.result()
        return [future.result() for future in futures]
    except BaseException as error:
        stop(error if isinstance(error, Exception) else None)
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
