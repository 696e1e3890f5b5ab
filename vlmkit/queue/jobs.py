"""Jobs in the store. Each function runs inside its caller's transaction."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from sqlite3 import Connection, Row
from typing import Literal

from vlmkit.errors import SetupError
from vlmkit.queue.plan import Plan

State = Literal["queued", "running", "done", "partial", "failed", "cancelled"]
OPEN = "state IN ('queued', 'running')"


@dataclass(frozen=True)
class Job:
    id: int
    source: str
    preset: str
    state: State
    pages_total: int
    pages_done: int
    priority: int
    output: str
    """The outputs' path, without their suffixes."""
    error: str | None

    @classmethod
    def of(cls, row: Row) -> "Job":
        plan = json.loads(row["plan"])
        total = len(plan["pages"])
        return cls(
            *(row["id"], plan["name"], plan["preset"]["name"], row["state"]),
            *(total, total - row["pages_left"], plan["priority"], plan["stem"], row["error"]),
        )

    @property
    def is_open(self) -> bool:
        return self.state in ("queued", "running")


def _row(db: Connection, job: int) -> Row:
    row: Row | None = db.execute("SELECT * FROM jobs WHERE id = ?", [job]).fetchone()
    if row is None:
        raise SetupError(f"the queue has no job {job}")
    return row


def get(db: Connection, job: int) -> Job:
    return Job.of(_row(db, job))


def plan_of(db: Connection, job: int) -> Plan:
    return Plan.load(_row(db, job)["plan"])


def records(db: Connection, plan: Plan) -> list[str]:
    """Those of a plan's pages that are stored, in order."""
    query, reading = "SELECT record FROM results WHERE reading = ? AND page_no = ?", plan.reading
    return [record for n in plan.pages for (record,) in db.execute(query, [reading, n])]


def name_outputs(db: Connection, plan: Plan, stems: Iterable[Path]) -> Plan:
    """Give a plan the first of these stems that belongs to no other source."""
    path, content = json.dumps(plan.file.path), plan.file.content
    for stem in stems:
        # The JSON of "a.report.pdf" would be the report of "a.pdf". Some file systems ignore case.
        names = [json.dumps(f"{stem}{suffix}".casefold()) for suffix in ("", ".report")]
        owners = db.execute("SELECT source, content FROM outputs WHERE name IN (?, ?)", names)
        # A source that has moved keeps its name.
        if all(
            source == path or (held == content and not Path(json.loads(source)).exists())
            for source, held in owners.fetchall()
        ):
            break
    db.executemany("REPLACE INTO outputs VALUES (?, ?, ?)", [(n, path, content) for n in names])
    return replace(plan, stem=str(stem))


def enqueue(db: Connection, plan: Plan, scope: str, *, again: bool = True) -> int:
    """Add a job, or reopen the one that asks for the same. Without `again`, leave that be."""
    key = [json.dumps(plan.stem), scope, plan.reading]
    same = "SELECT id, plan FROM jobs WHERE stem = ? AND scope = ? AND reading = ?"
    for job, stored in db.execute(same, key).fetchall():
        old = Plan.load(stored)
        if (old.preset, old.pages, old.formats) == (plan.preset, plan.pages, plan.formats):
            if again:
                reopen(db, job, plan)
            return int(job)
    (job,) = db.execute(
        """INSERT INTO jobs (stem, scope, reading, plan, state, pages_left)
        VALUES (?, ?, ?, '', 'queued', 0) RETURNING id""",
        key,
    ).fetchone()
    reopen(db, job, plan)
    return int(job)


def reopen(db: Connection, job: int, plan: Plan) -> None:
    """Queue those of a plan's pages that have no result, or whose reading failed."""
    reading, fingerprint = plan.reading, plan.fingerprint
    found = db.execute("SELECT page_no FROM results WHERE reading = ? AND NOT failed", [reading])
    done = {page_no for (page_no,) in found}
    left = [page_no for page_no in plan.pages if page_no not in done]
    (scope,) = db.execute(
        """UPDATE jobs SET plan = ?, reading = ?, state = 'queued', pages_left = ?, writer = NULL,
        setbacks = 0, error = NULL WHERE id = ? RETURNING scope""",
        [plan.dump(), reading, len(left), job],
    ).fetchone()
    db.execute("DELETE FROM tasks WHERE job = ?", [job])
    db.executemany(
        "INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?)",
        [(job, page_no, reading, scope, fingerprint, plan.priority) for page_no in left],
    )


def close(db: Connection, job: int, state: State, error: str | None = None) -> None:
    """End a job that is still open. Its finished pages stay stored."""
    db.execute("DELETE FROM tasks WHERE job = ?", [job])
    db.execute(
        f"UPDATE jobs SET state = ?, error = ?, writer = NULL WHERE id = ? AND {OPEN}",
        [state, error and error.encode(errors="backslashreplace").decode(), job],
    )
