"""A forwarded socket, as ssh makes one: it carries bytes, and no descriptors."""

import contextlib
import socket
import socketserver
import threading


@contextlib.contextmanager
def forwarded(path, to, last_word=None, lost_word=None):
    """Relays each connection to `path`.

    One is cut when `last_word` has gone each way on it, or in place of passing `lost_word` on.
    """

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and not (lost_word and lost_word in data):
                sink.sendall(data)
                if last_word and last_word in data:
                    return
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as far:
                far.connect(str(to))
                back = threading.Thread(target=pump, args=(far, self.request), daemon=True)
                back.start()
                pump(self.request, far)
                back.join()

    with socketserver.ThreadingUnixStreamServer(str(path), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield
        finally:
            server.shutdown()
