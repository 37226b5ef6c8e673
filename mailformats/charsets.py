"""Bytes into text, by the charset that their sender names."""

import webencodings


def decode(data: bytes, charset: str | None) -> str:
    encoding = webencodings.lookup(charset or "utf-8") or webencodings.UTF8
    return str(webencodings.decode(data, encoding)[0])
