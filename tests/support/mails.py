"""Writes mail byte by byte, so that a test can get it as wrong as a real sender does."""

import base64
import binascii
import hashlib
import re
import struct

HEAD = "From: clerk@court.example\nTo: in@firm.example\nSubject: Notice\n"


def _bytes(text):
    return text.encode() if isinstance(text, str) else text


def part(headers, body=b""):
    return _bytes(headers).rstrip(b"\n") + b"\n\n" + _bytes(body)


def mail(entity, head=HEAD):
    return _bytes(head).rstrip(b"\n") + b"\n" + entity


def text(body, subtype="plain"):
    return part(f"Content-Type: text/{subtype}; charset=utf-8", body)


def encoded(headers, data):
    return part(_bytes(headers) + b"\nContent-Transfer-Encoding: base64", base64.encodebytes(data))


def file(name, data, type="application/octet-stream"):
    headers = f'Content-Type: {type}\nContent-Disposition: attachment; filename="{name}"'
    return encoded(headers, data)


def multipart(*parts, subtype="mixed"):
    boundary = hashlib.sha256(repr((subtype, parts)).encode()).hexdigest()[:16]
    line = f"--{boundary}".encode()
    body = b"".join(line + b"\n" + child + b"\n" for child in parts) + line + b"--\n"
    return part(f'Content-Type: multipart/{subtype}; boundary="{boundary}"', body)


def attached(message, type="message/rfc822"):
    return part(f"Content-Type: {type}", message)


def uuencoded(name, data, backtick=True):
    lines = [
        binascii.b2a_uu(data[at : at + 45], backtick=backtick) for at in range(0, len(data), 45)
    ]
    return f"begin 644 {name}\n{b''.join(lines).decode()}{'`' if backtick else ' '}\nend\n"


def binhex(name, data):
    def checked(block):
        return block + struct.pack(">H", binascii.crc_hqx(block, 0))

    head = bytes([len(name)]) + name.encode("mac_roman") + b"\0PDF CARO\0\0"
    whole = checked(head + struct.pack(">II", len(data), 0)) + checked(data) + checked(b"")

    def run(found):
        first = b"\x90\0" if found[0][0] == 0x90 else found[0][:1]
        return first + (bytes([0x90, len(found[0])]) if len(found[0]) > 1 else b"")

    packed = re.sub(rb"(?s)(.)\1{2,200}|\x90", run, whole)
    usual = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
    own = b"!\"#$%&'()*+,-012345689@ABCDEFGHIJKLMNPQRSTUVXYZ[`abcdefhijklmpqr"
    line = (
        ":" + base64.b64encode(packed).rstrip(b"=").translate(bytes.maketrans(usual, own)).decode()
    )
    lines = "\n".join(line[at : at + 64] for at in range(0, len(line), 64))
    return f"(This file must be converted with BinHex 4.0)\n\n{lines}:\n"


def apple_single(name, data):
    name = name.encode("mac_roman")
    entries = struct.pack(">6I", 3, 50, len(name), 1, 50 + len(name), len(data))
    return b"\0\x05\x16\0\0\x02\0\0" + bytes(16) + b"\0\x02" + entries + name + data


APPLE_DOUBLE = b"\0\x05\x16\x07\0\x02\0\0" + bytes(18)


def _der(tag, content):
    size = len(content).to_bytes(4, "big").lstrip(b"\0")
    length = bytes([len(content)]) if len(content) < 128 else bytes([0x80 | len(size)]) + size
    return bytes([tag]) + length + content


def _pkcs7_oid(last):
    return _der(6, bytes.fromhex("2a864886f70d0107") + bytes([last]))


def signed_data(content):
    """CMS with no signers, which is all that a reader who checks no signature can tell."""
    inner = b"" if content is None else _der(0xA0, _der(4, content))
    signed = _der(2, b"\1") + _der(0x31, b"") + _der(0x30, _pkcs7_oid(1) + inner) + _der(0x31, b"")
    return _der(0x30, _pkcs7_oid(2) + _der(0xA0, _der(0x30, signed)))


def opaque_signed(entity):
    type = "application/pkcs7-mime; smime-type=signed-data"
    return file("smime.p7m", signed_data(entity), type)


def smime_signed(entity):
    signature = file("smime.p7s", signed_data(None), "application/pkcs7-signature")
    return multipart(entity, signature, subtype='signed; protocol="application/pkcs7-signature"')


PGP_SIGNATURE = (
    "-----BEGIN PGP SIGNATURE-----\n\niQEzBAEBCAAd\n=kX3q\n-----END PGP SIGNATURE-----\n"
)


def pgp_signed(entity):
    signature = part('Content-Type: application/pgp-signature; name="signature.asc"', PGP_SIGNATURE)
    return multipart(entity, signature, subtype='signed; protocol="application/pgp-signature"')


def clear_signed(body):
    escaped = re.sub(r"(?m)^-", "- -", body)
    return f"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{escaped}\n{PGP_SIGNATURE}"
