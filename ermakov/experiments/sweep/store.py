"""Reading and writing one study's subdirectory of a run directory.

It holds ``records/NAME.json`` and ``weights/NAME.safetensors`` for each run, where NAME is
`RunSettings.name`, and one JSON file for each of the study's other documents.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from ermakov.core.errors import InputError
from ermakov.experiments.sweep.records import RunRecord, StoredDocument
from ermakov.experiments.sweep.settings import RunSettings
from ermakov.io.files import require_writable_directory, write_atomically

ARCHIVE_DIRECTORY = Path("results")  # the committed run directory, relative to a checkout


def is_archive(run_directory: Path) -> bool:
    """Return whether `run_directory` is `ARCHIVE_DIRECTORY`."""
    return run_directory.resolve() == ARCHIVE_DIRECTORY.resolve()


def read_document[DocumentT: StoredDocument](
    path: Path, document_type: type[DocumentT]
) -> DocumentT:
    """Parse the JSON file at `path` as a `document_type`.

    Raises
    ------
    InputError
        If the file is corrupt or has another format version.
    """
    try:
        return document_type.model_validate_json(path.read_bytes(), by_alias=True, by_name=False)
    except ValidationError as error:
        details = error.errors()
        for detail in details:
            if detail["loc"] == ("format_version",) and detail["type"] != "missing":
                raise InputError(
                    f"{path} has format_version {detail['input']!r}, which this version cannot "
                    "read; use the version of ermakov that wrote it"
                ) from error
        cause = ": ".join([*map(str, details[0]["loc"]), details[0]["msg"]])
        raise InputError(f"{path} is corrupt ({cause}); delete it to create it again") from error


def write_document(path: Path, document: StoredDocument) -> None:
    """Write `document` to `path` as JSON, atomically."""
    write_atomically(path, document.model_dump_json(indent=1) + "\n")


@dataclass(frozen=True)
class RunStore[RecordT: RunRecord]:
    """The records, weights and documents of one study.

    Parameters
    ----------
    run_directory : Path
        The directory that all studies share.
    name : str
        The name of this study's subdirectory.
    record_type : type of RunRecord
        The class of its records.
    """

    run_directory: Path
    name: str
    record_type: type[RecordT]

    @property
    def directory(self) -> Path:
        """The study's subdirectory."""
        return self.run_directory / self.name

    def validate(self, *document_types: type[StoredDocument]) -> None:
        """Check write access, the records, the weights and the files of `document_types`.

        A fault then raises `InputError` at once, and not after an hour of training.
        """
        subdirectories = (self.directory / "records", self.directory / "weights")
        for directory in (self.run_directory, self.directory, *subdirectories):
            require_writable_directory(directory)
        for document_type in document_types:
            self.read(document_type)
        for record in self.read_records():
            if record.has_weights:
                self.read_weights(record)

    def read[DocumentT: StoredDocument](self, document_type: type[DocumentT]) -> DocumentT | None:
        """Read the study's `document_type`, or return None if it has not been written."""
        path = self.directory / document_type.filename
        return read_document(path, document_type) if path.exists() else None

    def write(self, document: StoredDocument) -> None:
        """Write `document` under the `filename` of its class."""
        write_document(self.directory / document.filename, document)

    def has_record(self, settings: RunSettings) -> bool:
        """Return whether the run with `settings` is finished."""
        return self._get_record_path(settings).exists()

    def read_record(self, settings: RunSettings) -> RecordT:
        """Read the record of the finished run with `settings`."""
        return self._read_record_file(self._get_record_path(settings))

    def read_records(self) -> list[RecordT]:
        """Read every record, including those of earlier settings, in order of file name."""
        paths = sorted(self.directory.glob("records/[!.]*.json"))
        return [self._read_record_file(path) for path in paths]

    def read_weights(self, record: RecordT) -> bytes:
        """Read the serialized weights of `record`, or raise `InputError` if their hash differs."""
        path = self._get_weights_path(record.settings)
        if not record.has_weights:
            raise InputError(
                f"{self.directory} keeps only the errors of {record.settings.label}; use another "
                f"seed, or delete {self._get_record_path(record.settings)} to repeat that run"
            )
        weights = path.read_bytes() if path.exists() else b""
        if hashlib.sha256(weights).hexdigest() != record.weights_sha256:
            raise InputError(
                f"{path} is missing or corrupt; "
                f"delete {self._get_record_path(record.settings)} to repeat that run"
            )
        return weights

    def write_record(self, record: RecordT, weights: bytes) -> None:
        """Write the `record` and the serialized `weights` of a run."""
        # The record comes last, because its presence marks the run as finished.
        write_atomically(self._get_weights_path(record.settings), weights)
        write_document(self._get_record_path(record.settings), record)

    def delete_weights(self, record: RecordT) -> None:
        """Delete the weights of `record`, which still counts as finished."""
        updated_record = record.model_copy(update={"has_weights": False})
        write_document(self._get_record_path(record.settings), updated_record)
        self._get_weights_path(record.settings).unlink(missing_ok=True)

    def _get_record_path(self, settings: RunSettings) -> Path:
        return self.directory / "records" / f"{settings.name}.json"

    def _get_weights_path(self, settings: RunSettings) -> Path:
        return self.directory / "weights" / f"{settings.name}.safetensors"

    def _read_record_file(self, path: Path) -> RecordT:
        record = read_document(path, self.record_type)
        if path != self._get_record_path(record.settings):
            raise InputError(f"{path} holds the settings of another run; move or delete it")
        return record
