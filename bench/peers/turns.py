"""Lets worker processes compile side by side, while only one at a time uses the GPU.

Compiling takes the peers ten times as long as being timed. A worker has the GPU for the whole of a case, and
so also for its autotuning, except from the start of a compile to its end.
"""

import contextlib
from collections.abc import Iterator
from multiprocessing.synchronize import Lock

import torch


class Turns:
    def __init__(self) -> None:
        self.lock: Lock | None = None  # a worker is given the one that all share
        self.has_gpu = False

    def take(self) -> None:
        if self.lock and not self.has_gpu:
            self.lock.acquire()
            self.has_gpu = True

    def give_way(self) -> None:
        if self.lock and self.has_gpu:
            try:
                torch.cuda.synchronize()
                torch.cuda.empty_cache()
            finally:
                self.has_gpu = False
                self.lock.release()

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        self.take()
        try:
            yield
        finally:
            self.give_way()


turns = Turns()
