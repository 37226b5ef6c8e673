"""A request of the browser, as the gate rewrites it for a proxy."""

from processors.browser.upstream import for_proxy


def seeds():
    return [b"GET /a?b HTTP/1.1\r\nHost: a.example\r\nConnection: keep-alive\r\n\r\n"]


def check(data):
    try:
        head = for_proxy(data, "a.example", b"")
    except ValueError:  # the gate then closes the connection
        return
    assert head.split(b" ")[1].startswith(b"http://a.example/")
