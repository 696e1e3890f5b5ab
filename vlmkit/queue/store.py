"""The SQLite file: its schema and its transactions."""

import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from vlmkit.errors import SetupError, VlmkitError

VERSION = 1
APPLICATION_ID = 0x766C6D6B  # "vlmk"

# A `reading` is a digest of a source's content and a preset's fingerprint. With a page number, it
# is the key of a unit of work. `scope` is empty, except for the jobs of one `vlmkit convert`.
SCHEMA = """
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scope TEXT NOT NULL,
    stem TEXT NOT NULL,
    plan TEXT NOT NULL,
    reading TEXT NOT NULL,
    state TEXT NOT NULL,
    pages_left INTEGER NOT NULL,
    writer TEXT,
    setbacks INTEGER NOT NULL DEFAULT 0,
    error TEXT
);
CREATE INDEX jobs_by_stem ON jobs (stem);
CREATE INDEX jobs_open ON jobs (scope, pages_left) WHERE state IN ('queued', 'running');
CREATE INDEX jobs_by_writer ON jobs (writer) WHERE writer IS NOT NULL;

-- The pages that jobs still wait for.
CREATE TABLE tasks (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    page_no INTEGER NOT NULL,
    reading TEXT NOT NULL,
    scope TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    priority INTEGER NOT NULL,
    PRIMARY KEY (job, page_no)
) WITHOUT ROWID;
CREATE INDEX tasks_by_page ON tasks (reading, page_no);
CREATE INDEX tasks_in_order ON tasks (scope, priority DESC, job, page_no);
CREATE INDEX tasks_by_preset ON tasks (scope, fingerprint, priority DESC, job, page_no);

CREATE TABLE workers (id TEXT PRIMARY KEY, expires REAL NOT NULL);

-- A row outlives its worker, to count the page's setbacks.
CREATE TABLE claims (
    reading TEXT NOT NULL,
    page_no INTEGER NOT NULL,
    worker TEXT,
    setbacks INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (reading, page_no)
) WITHOUT ROWID;
CREATE INDEX claims_by_worker ON claims (worker);

CREATE TABLE results (
    reading TEXT NOT NULL,
    page_no INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    finished REAL NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (reading, page_no)
);
CREATE INDEX results_by_time ON results (finished);

-- Which source each output name belongs to.
CREATE TABLE outputs (name TEXT PRIMARY KEY, source TEXT NOT NULL, content TEXT NOT NULL);
"""


class StoreUnavailableError(VlmkitError):
    """The disk is full or failing, or the file stayed locked. The same call may work later."""


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # It holds documents' text. SQLite gives its side files the same mode.
            if not path.exists():
                path.touch(mode=0o600)
            self._db = sqlite3.connect(path, 30, isolation_level=None, check_same_thread=False)
            weakref.finalize(self, self._db.close)
            self._db.row_factory = sqlite3.Row
            # Switching to WAL would fail, not wait, while another process opens a new file too.
            with FileLock(f"{path}.lock"):
                self._prepare()
        except (OSError, sqlite3.Error) as error:
            raise SetupError(f"cannot open the queue {path}: {error}") from error

    def _prepare(self) -> None:
        with self.transaction() as db:
            owner, version = (
                db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            )
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in SCHEMA.split(";"):
                    db.execute(statement)
                db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {VERSION}")
            elif owner != APPLICATION_ID:
                raise SetupError(f"{self.path} is another program's database, not a queue")
            elif version > VERSION:
                raise SetupError(
                    f"{self.path} has format {version}, and this vlmkit reads up to {VERSION}. "
                    "Upgrade vlmkit."
                )
        for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON"):
            self._db.execute(f"PRAGMA {pragma}")

    @contextmanager
    def transaction(self, *, writes: bool = True) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                self._db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield self._db
        except sqlite3.OperationalError as error:
            passing = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY
            if error.sqlite_errorcode & 0xFF not in passing:
                raise
            raise StoreUnavailableError(f"cannot use the queue {self.path}: {error}") from error

    def compact(self) -> None:
        """Give deleted rows' space back to the disk, and leave none of their text in the file."""
        with self._lock:
            self._db.execute("VACUUM")
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
