"""Where workers put weights and checkpoints: a folder or an S3 address."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow.fs
import safetensors.numpy

from dacmva.util.arrays import Arrays


@dataclass(frozen=True)
class Storage:
    """A file appears whole or not at all. `root` is an absolute path or a URI."""

    root: str

    def write(self, name: str, arrays: Arrays) -> None:
        system, path = self._locate(name)
        content = safetensors.numpy.save({n: np.asarray(a, order="C") for n, a in arrays.items()})
        draft = path
        if isinstance(system, pyarrow.fs.LocalFileSystem):  # an upload is atomic as it is
            system.create_dir(path.rpartition("/")[0])
            draft = f"{path}.{uuid.uuid4().hex[:8]}.part"
        try:
            with system.open_output_stream(draft) as stream:
                stream.write(content)
            if draft != path:
                system.move(draft, path)
        except OSError:
            with suppress(OSError):
                system.delete_file(draft)
            raise

    def read(self, name: str) -> Arrays:
        system, path = self._locate(name)
        with system.open_input_stream(path) as stream:
            return safetensors.numpy.load(stream.read())

    def is_whole(self, name: str) -> bool:
        """False for a file that is missing, or that a crash or a bad copy cut short."""
        try:
            self.read(name)
        except (FileNotFoundError, safetensors.SafetensorError):
            return False
        return True

    def delete(self, name: str) -> None:
        system, path = self._locate(name)
        with suppress(FileNotFoundError):
            system.delete_file(path)

    def delete_folder(self, name: str) -> None:
        system, root = _open(self.root)
        with suppress(FileNotFoundError):
            system.delete_dir(f"{root}/{name}")

    def _locate(self, name: str) -> tuple[pyarrow.fs.FileSystem, str]:
        system, root = _open(self.root)
        return system, f"{root}/{name}.safetensors"


@cache
def _open(root: str) -> tuple[pyarrow.fs.FileSystem, str]:
    if "://" not in root:
        return pyarrow.fs.LocalFileSystem(), root
    system, path = pyarrow.fs.FileSystem.from_uri(root)
    return system, path.rstrip("/")
