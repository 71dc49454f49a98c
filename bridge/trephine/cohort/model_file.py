"""A cohort model on disk: versioned JSON that holds numbers and names of features, and no patient's name."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec

from trephine.errors import InputError
from trephine.files import write_file
from trephine_models.cohort.model import CohortModel

FORMAT, VERSION = "trephine-cohort-model", 1
MAX_BYTES = 64 * 2**20


@dataclass(frozen=True)
class SavedModel:
    classifier: CohortModel
    protocol: str
    provenance: dict[str, str]
    """The method, model hash and settings hash of the rows that it was fitted on."""
    clinical: list[str]
    counts: dict[str, int]
    auc: float
    auc_ci: tuple[float, float]
    """Cross-validated on its own cohort."""
    training_digests: list[str]


class _Envelope(msgspec.Struct):
    format: str
    format_version: int
    sha256: str = ""
    model: msgspec.Raw = msgspec.Raw(b"null")


def _checksum(model: SavedModel) -> str:
    """Of the content and not its layout, so that other line ends or indentation do no harm."""
    return hashlib.sha256(msgspec.json.encode(model, order="deterministic")).hexdigest()


def save_model(path: Path, model: SavedModel) -> None:
    envelope = _Envelope(FORMAT, VERSION, _checksum(model), msgspec.Raw(msgspec.json.encode(model)))
    write_file(path, msgspec.json.format(msgspec.json.encode(envelope)) + b"\n")


def load_model(path: Path) -> SavedModel:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB")
        envelope = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_Envelope)
        if envelope.format != FORMAT:
            raise ValueError(f"its format is {envelope.format!r}")
        if envelope.format_version != VERSION:
            raise InputError(
                f"{path}: has format version {envelope.format_version}, and this Trephine reads {VERSION}. "
                "Use the Trephine that wrote it, or fit the model again."
            )
        model = msgspec.json.decode(envelope.model, type=SavedModel)
        if _checksum(model) != envelope.sha256:
            raise ValueError("its content does not fit its checksum")
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: is not a model from `trephine cohort fit`, or is damaged ({error}).") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
    return model
