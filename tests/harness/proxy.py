import contextlib
import socket
import threading
import time

from .processes import free_port


class Proxy:
    """A network between a store and its Redis, which can delay replies or lose one."""

    def __init__(self, redis):
        self.delay = 0
        self.loses_next_reply = False
        self._target = ("127.0.0.1", redis.port)
        self._listener = socket.create_server(("127.0.0.1", free_port()))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(self._target)
                for ends in [(client, server, False), (server, client, True)]:
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink, is_reply):
        with source, contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if is_reply and self.loses_next_reply:
                    self.loses_next_reply = False
                    break
                time.sleep(self.delay * is_reply)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def kill(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
