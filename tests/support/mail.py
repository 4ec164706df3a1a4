"""A real mail server on loopback: Debian's aiosmtpd."""

import asyncio
import email
import email.policy
import logging
import ssl
import threading

from aiosmtpd.smtp import SMTP, AuthResult

from .alerting import sink

logging.getLogger("mail.log").disabled = True


class MailServer:
    """Keeps the envelope of each mail in `envelopes`, and each login that was tried in `logins`.

    `tls` is None, "starttls" or "smtps". With `login`, a (name, password), it takes mail only after
    that login. `refusals` has its reply to a recipient, or to "DATA".
    """

    def __init__(self, tls=None, certificate=None, login=None):
        self.envelopes, self.logins, self.refusals, self.greetings = [], [], {}, []
        self._login = login
        context = None
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda *_: None)

        def session():
            return SMTP(self, hostname="test", loop=self._loop, tls_context=context if tls == "starttls" else None,
                        require_starttls=tls == "starttls", authenticator=self._authenticate, auth_require_tls=False)

        self._server = self._loop.run_until_complete(
            self._loop.create_server(session, "127.0.0.1", 0, ssl=context if tls == "smtps" else None))
        self.url = f"smtp{'s' if tls == 'smtps' else ''}://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def sink(self, **keys):
        return sink("smtp", **{"url": self.url, "from": "kheat@example.org", "to": "ops@example.org", **keys})

    def mails(self):
        return [email.message_from_bytes(each.content, policy=email.policy.strict) for each in self.envelopes]

    def _authenticate(self, _server, _session, _envelope, _mechanism, data):
        self.logins.append((data.login.decode(), data.password.decode()))
        if self.logins[-1] == self._login:
            return AuthResult(success=True)
        return AuthResult(success=False, handled=False, message=f"535 5.7.8 {self.logins[-1][1]} is wrong")

    async def handle_RCPT(self, _server, session, envelope, address, _options):
        self.greetings.append(session.host_name)
        if self._login and not session.authenticated:
            return "530 5.7.0 Log in first"
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, _server, _session, envelope):
        if "DATA" not in self.refusals:
            self.envelopes.append(envelope)
        return self.refusals.get("DATA", "250 OK")

    async def _close(self):
        self._server.close()
        sessions = asyncio.all_tasks() - {asyncio.current_task()}
        for session in sessions:
            session.cancel()
        await asyncio.gather(*sessions, return_exceptions=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
