"""Cookies go back to a server as the bytes that it set. The HTTP library sends only ASCII."""

import httpx2

# A byte that is not UTF-8 waits as a private-use character, so that a session stays valid text.
_TO_PRIVATE = {0xDC00 + byte: 0xF700 + byte for byte in range(128, 256)}
_FROM_PRIVATE = {private: escaped for escaped, private in _TO_PRIVATE.items()}


def take(cookies: httpx2.Cookies, response: httpx2.Response) -> None:
    headers = [
        (name, value.decode(errors="surrogateescape").translate(_TO_PRIVATE).encode())
        for name, value in response.headers.raw
        if name.lower() == b"set-cookie"
    ]
    cookies.extract_cookies(httpx2.Response(200, headers=headers, request=response.request))


def add(cookies: httpx2.Cookies, request: httpx2.Request) -> None:
    blank = httpx2.Request("GET", request.url)
    blank.headers.encoding = "utf-8"
    cookies.set_cookie_header(blank)
    if "cookie" in blank.headers and "cookie" not in request.headers:
        value = blank.headers["cookie"].translate(_FROM_PRIVATE).encode(errors="surrogateescape")
        request.headers = httpx2.Headers([*request.headers.raw, (b"Cookie", value)])
