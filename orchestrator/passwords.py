"""Redaction of URLs: only the scheme, host, port and path are ever printed or stored."""

import json
import re
from urllib.parse import unquote

from trainables.digests import digest

# A scheme starts at a word boundary, which keeps the search linear in the length of the text.
_URL = r"(?<![a-zA-Z0-9+])[a-zA-Z][a-zA-Z0-9+]*://"
_SINGLE_VALUE = re.compile(rf"(?P<key>[\w.+-]+=)?(?P<quote>['\"]?)(?P<url>{_URL}.*)(?P=quote)", re.DOTALL)
_URL_IN_TEXT = re.compile(rf"{_URL}\S*[^\s'\")\]}},.:]")
_HOST_AND_PATH = re.compile(r"(?P<host>\[[\da-fA-F:.]+\]|[\w.%-]*)(:\d*)?(/[^?#;]*)?(?=\Z|[?#;])")
_QUERY_START = re.compile(r"[?#;][^?#;@/]*=")
_JSON_STRING = re.compile(r'(?P<description>"description":\s*)?"[^"\\]*(?:\\.[^"\\]*)*"')
_ARM_NAME = re.compile(rf"(?:^|[/+ ])weights={_URL}")
MIN_SECRET_LENGTH = 4  # replacing shorter strings would garble addresses and error codes


def without_password(text: str) -> str:
    """Remove the user information, query and fragment from every URL in `text`.

    If `text` is `URL` or `key=URL`, the URL may contain spaces. Elsewhere it ends at the first space.
    """
    if value := _SINGLE_VALUE.fullmatch(text):
        return text[: value.start("url")] + _redact_url(value["url"]) + value["quote"]
    return _URL_IN_TEXT.sub(lambda url: _redact_url(url[0]), text)


def redact_error(error: BaseException, url: str) -> str:
    """Format a library's error about `url` as one line. Libraries also quote parts of a URL, decoded or not."""
    message = str(error).replace(url, redacted_url := without_password(url))
    separators = r"[\s:/?#@&;={}]+"
    parts = {part for spelling in (url, unquote(url)) for part in re.split(separators, spelling)}
    secrets = parts - set(re.split(separators, f"{redacted_url} {unquote(redacted_url)}"))
    message = _URL_IN_TEXT.sub(lambda match: _redact_url(match[0]), message)
    message = re.sub(r"(?<!\S)(/[^\s?]*)\?\S+", r"\1", message)  # urllib3 quotes the path and query alone
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= MIN_SECRET_LENGTH:
            message = message.replace(secret, "***")
    return " ".join(message.split())


def redact_stored_json(text: str) -> str:
    """Redact the URLs in a file of a study's log, since version 0.1.0 stored some credentials there."""

    def redact_string(match: re.Match[str]) -> str:
        if match["description"] or "://" not in match[0]:
            return match[0]
        try:
            original = json.loads(match[0])
        except ValueError:
            return match[0]  # the caller's parser reports the damaged file
        if (redacted := without_password(original)) != original and _ARM_NAME.search(original):
            redacted += f"~{digest(original)[:6]}"  # two arms may differ in the query alone
        return json.dumps(redacted)

    return _JSON_STRING.sub(redact_string, text) if "://" in text else text


def _redact_url(url: str) -> str:
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{_get_host_and_path(scheme.lower(), rest)}"


def _get_host_and_path(scheme: str, rest: str) -> str:
    """Unlike `urlsplit`, allow an unescaped / ? # or @ in a password, as SQLAlchemy does. If in doubt, return less."""
    if scheme in ("sqlite", "file") and rest.startswith("/"):
        return rest.partition("?")[0]
    if scheme == "s3" and not re.match(r"[^/]*[:@]", rest):
        return rest  # an S3 key may contain any character
    plain = _HOST_AND_PATH.match(rest)
    if plain and scheme in ("http", "https") and ("." in plain["host"] or plain["host"] == "localhost"):
        return plain[0]  # any @ belongs to the path or the query
    query = _QUERY_START.search(rest)
    for end in (query.start() if query else None, None):
        if match := _HOST_AND_PATH.match(rest, rest[:end].rfind("@") + 1):
            return match[0]
    return ""
