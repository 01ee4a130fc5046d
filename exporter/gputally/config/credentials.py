"""The settings for signing in to an HTTP server, which several sections have."""

from pathlib import Path

from gputally.config.schema import section, setting


@section
class Credentials:
    username: str | None = setting("The user for basic authentication.", default=None)
    password_file: Path | None = setting("A file with that user's password.", default=None)
    bearer_token_file: Path | None = setting("A file with a bearer token.", default=None)
    ca_file: Path | None = setting("The authority that signed the server's certificate.", default=None)
    cert_file: Path | None = setting("A client certificate, in PEM.", default=None)
    key_file: Path | None = setting("That certificate's key, unless it is in the same file.", default=None)

    def __post_init__(self) -> None:
        if self.password_file and not self.username:
            raise ValueError("password_file needs a user, so add username")
        if self.username and not self.password_file:
            raise ValueError("username needs a password, so add password_file")
        if self.username and self.bearer_token_file:
            raise ValueError("a request has one way to sign in, so remove username or bearer_token_file")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs its certificate, so add cert_file")
