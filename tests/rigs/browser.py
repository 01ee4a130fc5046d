"""A real Chromium that reaches nothing but loopback."""

import contextlib
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from tests.rigs.programs import require

WIDE = {"width": 1280, "height": 900}
PHONE = {"width": 375, "height": 740}

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--disable-gpu",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Visit:
    """`page` is Playwright's. `problems` lists console errors, dialogs and requests to anywhere else."""

    def __init__(self, page, url):
        self.page, self.problems, self._url = page, [], url
        page.set_default_timeout(60_000)
        page.on("console", self._console)
        page.on("pageerror", lambda error: self.problems.append(f"script error: {error}"))
        page.on("dialog", self._dialog)
        page.route("**/*", self._request)
        page.goto(url)

    @property
    def text(self):
        return self.page.inner_text("body")

    @property
    def scrolls_sideways(self):
        return self.page.evaluate(
            "document.documentElement.scrollWidth > document.documentElement.clientWidth"
        )

    def _console(self, message):
        if message.type in ("error", "warning"):
            self.problems.append(f"console {message.type}: {message.text}")

    def _dialog(self, dialog):
        self.problems.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def _request(self, route):
        own, asked = urlsplit(self._url), urlsplit(route.request.url)
        if asked == own or (own.scheme != "file" and asked[:2] == own[:2]):
            route.continue_()
        else:
            self.problems.append(f"outside request: {route.request.url}")
            route.abort()


class Browser(contextlib.ExitStack):
    """The `browser` fixture shares one among a module's tests."""

    def __init__(self):
        super().__init__()
        program = require("chromium")
        with contextlib.ExitStack() as starting:
            playwright = starting.enter_context(sync_playwright())
            self._chromium = playwright.chromium.launch(executable_path=program, args=_FLAGS)
            starting.callback(self._chromium.close)
            self.push(starting.pop_all())

    @contextlib.contextmanager
    def visit(self, url, *, viewport=WIDE, dark=False, **options):
        """`url` is on 127.0.0.1, or `path.as_uri()`. `options` go to Playwright's `new_context`."""
        scheme = "dark" if dark else "light"
        with self._chromium.new_context(viewport=viewport, color_scheme=scheme, **options) as context:
            yield Visit(context.new_page(), url)
