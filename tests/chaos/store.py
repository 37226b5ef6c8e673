"""A file store that can be made full."""

import os
import subprocess
from contextlib import contextmanager


class Store:
    """Root gets a file system that really fills. Anyone else gets a folder that refuses writes."""

    def __init__(self, folder):
        self._folder = folder
        self._mounted = False

    def __enter__(self):
        self._folder.mkdir()
        if os.geteuid() == 0:
            subprocess.run(["mount", "-t", "tmpfs", "none", self._folder], check=True)
            self._mounted = True
        return self

    def __exit__(self, *_):
        if self._mounted:
            subprocess.run(["umount", "--lazy", self._folder], check=True)

    @contextmanager
    def full(self):
        self._make(full=True)
        try:
            yield
        finally:
            self._make(full=False)

    def _make(self, *, full):
        if not self._mounted:
            for folder in (self._folder, self._folder / "blobs"):
                folder.chmod(0o500 if full else 0o700)
            return
        while True:
            space = os.statvfs(self._folder)
            size = (space.f_blocks - space.f_bfree) * space.f_frsize if full else 2**32
            resize = ["mount", "-o", f"remount,size={size}", self._folder]
            # It is refused if a file has grown since the look.
            if subprocess.run(resize, capture_output=True).returncode == 0:
                return
