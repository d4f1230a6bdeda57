"""The map as a file of the user's choice."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigtsne.errors import InputError
from bigtsne.store.objects import Folder


def export(embedding: NDArray[Any], output: Path, force: bool) -> None:
    if output.suffix.lower() != ".npy":
        raise InputError(f"cannot export to {output}; the name must end in .npy")
    buffer = io.BytesIO()
    np.save(buffer, embedding)
    try:
        Folder(str(output.parent)).put(output.name, buffer.getbuffer(), exclusive=not force, durable=True)
    except FileExistsError:
        raise InputError(f"{output} exists; pass --force to replace it") from None
    except (PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from None
