"""HTTP servers of the tests' own."""

import http.server
import ssl
import threading


def serve_on_loopback(handler, certificate=None):
    """Serves on a free port, in a thread. Gives the server, for the caller to shut down, and its URL."""
    server = http.server.HTTPServer(("127.0.0.1", 0), handler)
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
        # The handshake is left to the handler, which has a deadline.
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    return server, f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}"
