"""A WSGI app of this process, on a loopback port."""

import threading

from werkzeug.serving import WSGIRequestHandler, make_server


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class Listener:
    def __init__(self, app, port=0, *, threaded=True, certificate=None):
        self._server = make_server(
            "127.0.0.1", port, app, threaded, request_handler=_Quiet, ssl_context=certificate
        )
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True)
        self._thread.start()
        self.url = f"http://127.0.0.1:{self._server.port}"

    def close(self):
        self._server.shutdown()
        self._thread.join()  # it closes the socket
