"""Servers on loopback that receive notifications: a webhook, and a real SMTP server."""

import asyncio
import base64
import email
import email.policy
import json
from typing import NamedTuple

from aiosmtpd.controller import Controller

from tests.rigs.loopback import Handler, Server, hangs
from tests.rigs.programs import free_port

SECRET = "s3cretT0ken"


class Received(NamedTuple):
    title: str
    body: str
    files: dict


class Webhook(Server):
    """`moods` has, by the path's first part, `refuse` or `hang`. Only what it accepts is in `posts`."""

    def __init__(self):
        super().__init__(_Handler, port=free_port())
        self.posts, self.tries, self.moods = [], [], {}

    def url(self, name="all"):
        return f"json://{self.address}/{name}/{SECRET}"

    def received(self, name="all"):
        posts = (json.loads(body) for first, body in self.posts if first == name)
        return [
            Received(
                post["title"],
                post["message"],
                {file["filename"]: base64.b64decode(file["base64"]) for file in post["attachments"]},
            )
            for post in posts
        ]

    def titles(self, name="all"):
        return [message.title for message in self.received(name)]


class _Handler(Handler):
    def do_POST(self):  # noqa: N802
        name, body = self.path.split("/")[1], self.read_body()
        mood = self.server.moods.get(name)
        self.server.tries.append(name)
        if mood == "hang":
            hangs(self)
            return
        if not mood:
            self.server.posts.append((name, body))
        answer = f"no such hook: {self.path}".encode() if mood else b"ok"
        self.send(503 if mood else 200, answer)


class Mailbox:
    """`moods` has, by a recipient's name, `refuse` or `hang`."""

    def __init__(self):
        self.mails, self.moods = [], {}
        self._server = Controller(self, hostname="127.0.0.1", port=free_port(), server_hostname="localhost")
        self._server.start()

    def url(self, *names):
        to = ",".join(f"{name}@example.com" for name in names or ["all"])
        return f"mailto://127.0.0.1:{self._server.port}/?from={SECRET}@example.com&to={to}"

    def received(self, name="all"):
        return [
            Received(
                mail["Subject"],
                mail.get_body(["plain"]).get_content().replace("\r\n", "\n"),
                {part.get_filename(): part.get_content() for part in mail.iter_attachments()},
            )
            for to, mail in self.mails
            if f"{name}@example.com" in to
        ]

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        mood = self.moods.get(address.partition("@")[0])
        if mood == "hang":
            await asyncio.sleep(120)
        if mood:
            return "451 try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mails.append((envelope.rcpt_tos, mail))
        return "250 OK"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._server.stop()
