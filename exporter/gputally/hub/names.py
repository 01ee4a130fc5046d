"""Parsers for the settings that name something on the Hub."""

import re

from gputally.common.values import quoted


def parse_name(text: str) -> str:
    """Parse a user's or an organisation's name."""
    if not re.fullmatch(r"(?a)(?!.*(--|\.\.))\w([\w.-]{0,94}\w)?", text.strip()):
        raise ValueError(f"{quoted(text)} is not a name on the Hub, so write it like acme")
    return text.strip()


def parse_repo(text: str) -> str:
    """Parse a dataset's or a bucket's `OWNER/NAME`, or the address of its page."""
    path = re.sub(r"^(?:(?:https?://)?(?:huggingface|hf)\.co/|hf://)(?:datasets|buckets)/", "", text.strip())
    try:
        owner, name = path.removesuffix("/").split("/")
        return f"{parse_name(owner)}/{parse_name(name)}"
    except ValueError:
        # Not quoted: a token may have been pasted here.
        raise ValueError("this is not a name on the Hub, so write it like acme/gpu-usage") from None
