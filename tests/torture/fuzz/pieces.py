"""Bytes as a network delivers them."""

import asyncio
import random


def split(data, seed):
    """With the seed 0 it stays whole."""
    chance, pieces, at = random.Random(seed), [], 0
    most = (1, 3, 20, 200)[seed % 4]
    while at < len(data):
        size = chance.randint(1, most) if seed else len(data)
        pieces.append(data[at : at + size])
        at += size
    return pieces


class Transport(asyncio.Transport):
    """Keeps what is written, and has no socket."""

    def __init__(self):
        super().__init__()
        self.written, self.closed, self.paused = b"", False, False

    def write(self, data):
        if not self.closed:
            self.written += data

    def close(self):
        self.closed = True

    abort = close

    def is_closing(self):
        return self.closed

    def pause_reading(self):
        self.paused = True

    def resume_reading(self):
        self.paused = False

    def get_write_buffer_size(self):
        return 0
