"""One worker's hold on pages and jobs. It lapses unless the worker keeps renewing it."""

import time
import uuid
from contextlib import suppress
from sqlite3 import Connection, Row
from typing import NamedTuple

from vlmkit.errors import SetupError
from vlmkit.outputs.results import PageResult, Run
from vlmkit.queue import jobs
from vlmkit.queue.jobs import OPEN, State
from vlmkit.queue.plan import Plan, dump_record
from vlmkit.queue.store import Store

LEASE_SECONDS = 5.0
RUNS_ALONE = 2
"""After this many setbacks a page is read by itself, so that it can harm no other."""
GIVES_UP = 5
DIED = "its worker died each time that it was tried"


class Claim(NamedTuple):
    job: int
    page_no: int
    reading: str
    setbacks: int

    @property
    def key(self) -> tuple[str, int]:
        return self.reading, self.page_no

    @property
    def runs_alone(self) -> bool:
        return self.setbacks >= RUNS_ALONE


class Lease:
    def __init__(self, store: Store, scope: str) -> None:
        self._store, self._scope, self._id = store, scope, uuid.uuid4().hex
        self._has_stored = False

    def renew(self) -> set[tuple[str, int]]:
        """Take back what dead workers held. Gives the pages held here that a job still wants."""
        with self._store.transaction() as db:
            self._extend(db)
            dead = db.execute("SELECT id FROM workers WHERE expires < ?", [time.time()])
            for (worker,) in dead.fetchall():
                _release(db, worker, setback=True)
            wanted = "SELECT reading, page_no FROM claims JOIN tasks USING (reading, page_no)"
            return set(map(tuple, db.execute(f"{wanted} WHERE worker = ?", [self._id])))

    def _extend(self, db: Connection) -> None:
        db.execute("REPLACE INTO workers VALUES (?, ?)", [self._id, time.time() + LEASE_SECONDS])

    def end(self) -> None:
        with self._store.transaction() as db:
            _release(db, self._id, setback=False)

    def has_open_jobs(self) -> bool:
        with self._store.transaction(writes=False) as db:
            query = f"SELECT 1 FROM jobs WHERE scope = ? AND {OPEN}"
            return db.execute(query, [self._scope]).fetchone() is not None

    def plan(self, job: int) -> Plan | None:
        """None for a job that has been pruned since its page was claimed."""
        with self._store.transaction(writes=False) as db, suppress(SetupError):
            return jobs.plan_of(db, job)
        return None

    def _most_urgent(self, db: Connection, most: int, fingerprint: str | None = None) -> list[Row]:
        """Tasks that nobody holds, for any preset or for one."""
        suited = "AND fingerprint = :fingerprint" if fingerprint else ""
        return db.execute(
            f"""SELECT job, page_no, reading, coalesce(setbacks, 0), priority
            FROM tasks LEFT JOIN claims USING (reading, page_no)
            WHERE scope = :scope AND worker IS NULL {suited}
            ORDER BY priority DESC, job, page_no LIMIT :most""",
            {"scope": self._scope, "fingerprint": fingerprint, "most": most},
        ).fetchall()

    def next_plan(self) -> Plan | None:
        """The plan of the most urgent page that nobody holds."""
        with self._store.transaction(writes=False) as db:
            first = self._most_urgent(db, 1)
            return jobs.plan_of(db, first[0]["job"]) if first else None

    def claim(self, fingerprint: str, most: int, *, is_idle: bool) -> list[Claim]:
        """Take pages that suit the loaded model, unless another model's are more urgent."""
        claims: dict[tuple[str, int], Claim] = {}
        with self._store.transaction() as db:
            first = self._most_urgent(db, 1)
            tasks = self._most_urgent(db, most, fingerprint)
            found = [Claim(*t[:4]) for t in tasks if t["priority"] >= first[0]["priority"]]
            # Until a worker has read some page, its death would say little about a suspect one.
            if not self._has_stored:
                found = [claim for claim in found if not claim.runs_alone] or found
            for claim in found:
                if not claim.runs_alone or (is_idle and not claims):
                    claims.setdefault(claim.key, claim)
                if claim.runs_alone:
                    break
            if claims:
                self._extend(db)
            for claim in claims.values():
                held = [*claim.key, self._id, claim.setbacks]
                db.execute("REPLACE INTO claims VALUES (?, ?, ?, ?)", held)
                db.execute("UPDATE jobs SET state = 'running' WHERE id = ?", [claim.job])
        return list(claims.values())

    def finish(self, claim: Claim, page: PageResult, run: Run) -> bool:
        """Store a page for every job that waits for it, unless the claim has lapsed."""
        record = dump_record(page, run)
        with self._store.transaction() as db:
            mine = "DELETE FROM claims WHERE reading = ? AND page_no = ? AND worker = ?"
            if not db.execute(mine, [*claim.key, self._id]).rowcount:
                return False
            result = [*claim.key, page.status == "failed", time.time(), record]
            db.execute("REPLACE INTO results VALUES (?, ?, ?, ?, ?)", result)
            waiting = "DELETE FROM tasks WHERE reading = ? AND page_no = ? RETURNING job"
            db.executemany(
                "UPDATE jobs SET pages_left = pages_left - 1 WHERE id = ?",
                db.execute(waiting, claim.key).fetchall(),
            )
            self._has_stored = True
            return True

    def give_back(self, claim: Claim, *, setback: bool = False) -> None:
        with self._store.transaction() as db:
            db.execute(
                """UPDATE claims SET worker = NULL, setbacks = setbacks + ?
                WHERE reading = ? AND page_no = ? AND worker = ?""",
                [setback, *claim.key, self._id],
            )

    def fail_job(self, job: int, error: str) -> None:
        with self._store.transaction() as db:
            jobs.close(db, job, "failed", error)

    def fail_preset(self, fingerprint: str, error: str) -> None:
        with self._store.transaction() as db:
            query = "SELECT DISTINCT job FROM tasks WHERE scope = ? AND fingerprint = ?"
            for (job,) in db.execute(query, [self._scope, fingerprint]).fetchall():
                jobs.close(db, job, "failed", error)

    def claim_writing(self) -> tuple[int, int, Plan, list[str]] | None:
        """A job whose pages are all stored: its id, setbacks and plan, and their records."""
        with self._store.transaction() as db:
            ready = f"""SELECT * FROM jobs
            WHERE scope = ? AND pages_left = 0 AND {OPEN} AND writer IS NULL"""
            # Jobs whose writer died go last, or workers that keep dying would all blame one job.
            row = (
                db.execute(f"{ready} AND setbacks = 0 LIMIT 1", [self._scope]).fetchone()
                or db.execute(f"{ready} ORDER BY setbacks LIMIT 1", [self._scope]).fetchone()
            )
            if row is None:
                return None
            self._extend(db)
            take = "UPDATE jobs SET writer = ?, state = 'running' WHERE id = ?"
            db.execute(take, [self._id, row["id"]])
            plan = Plan.load(row["plan"])
            return row["id"], row["setbacks"], plan, jobs.records(db, plan)

    def finish_writing(self, job: int, state: State, error: str | None) -> None:
        with self._store.transaction() as db:
            if db.execute("SELECT 1 FROM jobs WHERE id=? AND writer=?", [job, self._id]).fetchone():
                jobs.close(db, job, state, error)


def _release(db: Connection, worker: str, *, setback: bool) -> None:
    for table, holder in (("claims", "worker"), ("jobs", "writer")):
        free = f"UPDATE {table} SET {holder} = NULL, setbacks = setbacks + ? WHERE {holder} = ?"
        db.execute(free, [setback, worker])
    db.execute("DELETE FROM workers WHERE id = ?", [worker])
