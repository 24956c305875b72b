"""A stretch of network on loopback that a test can cut."""

import socket
import threading
from contextlib import suppress


class Proxy:
    """While it is cut nothing passes and nothing is closed. As with TCP, what was sent meanwhile arrives afterwards."""

    def __init__(self, target_port):
        self._target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"nats://127.0.0.1:{self._listener.getsockname()[1]}"
        self._whole, self._closed, self._ends = threading.Event(), False, set()
        self._whole.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._whole.clear()

    def mend(self):
        self._whole.set()

    def close(self):
        self._closed = True
        for end in (self._listener, *self._ends.copy()):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)  # wakes the thread that waits on it
        self._whole.set()

    def _accept(self):
        with self._listener, suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, near):
        with near, socket.socket() as far, suppress(OSError):
            self._ends |= {near, far}
            self._whole.wait()
            if not self._closed:
                far.connect(("127.0.0.1", self._target_port))
                back = threading.Thread(target=self._pass_on, args=(far, near), daemon=True)
                back.start()
                self._pass_on(near, far)
                back.join()
        self._ends -= {near, far}

    def _pass_on(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self._whole.wait()
                sink.sendall(data)
        self._whole.wait()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
