"""The queue in one process. Most tests replay a page in place of the model."""

import json
import os
import shutil
import sqlite3
import stat
from collections import Counter
from dataclasses import replace
from pathlib import Path

import anyio
import pytest
from PIL import Image

import vlmkit
from tests.support import DOCTAGS, LETTER, write_pdf
from vlmkit import Queue, Settings, SetupError, load_preset
from vlmkit.jobs import runtime, tasks
from vlmkit.jobs.helpers import HelperPool
from vlmkit.outputs.documents import decode_page
from vlmkit.outputs.results import PageResult, Run
from vlmkit.queue import lease as lease_module
from vlmkit.queue import runner, watch
from vlmkit.queue.lease import GIVES_UP, Lease
from vlmkit.queue.plan import Plan, Snapshot


@pytest.fixture
def reads(monkeypatch):
    """The pages that the model is asked for, as (file name, page number)."""
    asked = []

    async def read(worker, source, page_no):
        asked.append((source.path.name, page_no))
        if "stuck" in source.name:
            await anyio.sleep_forever()
        geometry = worker.preset.sizing.plan(LETTER, is_image=False)
        return PageResult(source.name, page_no, geometry, raw="".join(DOCTAGS), stop_reason="end")

    monkeypatch.setattr(vlmkit.Worker, "read", read)
    monkeypatch.setattr(runner, "TICK_SECONDS", 0.02)
    return asked


@pytest.fixture
def queue():
    return Queue()


def work(queue, backend="asyncio"):
    anyio.run(lambda: queue.work(until_empty=True), backend=backend)
    return [job.state for job in queue.status()]


def book(name, pages=2):
    return write_pdf(Path(name), [LETTER] * pages, invariant=False)


async def until(condition):
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.01)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_queue_writes_what_convert_returns(queue, pdf, backend):
    queue.add(pdf, "hello", "out")
    assert work(queue, backend) == ["done"]
    written = json.loads(Path("out/report.json").read_text())
    assert written == vlmkit.convert(pdf, "hello").document.export_to_dict()


def test_only_new_content_presets_and_models_cost_inference(queue, reads, checkpoint):
    def cost(file, formats=("md",), **overrides):
        before = len(reads)
        queue.add(file, load_preset("hello", model_path=checkpoint, **overrides), "out", formats)
        assert set(work(queue)) == {"done"}
        return len(reads) - before

    assert [cost(book("a.pdf")), cost("a.pdf"), cost(Path("a.pdf").rename("b.pdf"))] == [2, 0, 0]
    assert cost("b.pdf", ["html"], images_scale=1, grid_size=1000) == 0
    assert Path("out/b.html").exists()
    assert [cost("b.pdf", scale=1), cost(book("b.pdf", 3))] == [2, 3]
    (checkpoint / "chat_template.jinja").write_text("<image> edited")
    assert cost("b.pdf") == 3


def test_copies_that_wait_together_are_read_once(queue, reads):
    queue.add([book("a.pdf"), shutil.copy("a.pdf", "b.pdf")], "hello")
    assert (work(queue), len(reads)) == (["done", "done"], 2)


def test_a_job_keeps_the_preset_that_it_was_given(queue, reads, pdf):
    Path("mine.toml").write_text('extends = "hello"\nscale = 1.0')
    queue.add(pdf, "mine.toml", "out")
    Path("mine.toml").write_text("broken")
    assert work(queue) == ["done"]
    assert json.loads(Path("out/report.report.json").read_text())["pages"][0]["nominal_scale"] == 1


def test_changed_and_vanished_sources_are_named(queue, reads):
    queue.add([book(name, n) for n, name in enumerate(["a.pdf", "b.pdf", "c.pdf"], 1)], "hello")
    book("a.pdf", 4)
    Path("b.pdf").unlink()
    Path("c.pdf").touch()
    assert work(queue) == ["failed", "failed", "done"]
    assert [job.error.split()[2] for job in queue.status()[:2]] == ["changed", "vanished"]
    assert len(queue.retry().refused) == 1
    assert (work(queue), queue.status()[0].pages_done) == (["done", "failed", "done"], 4)


def test_a_changed_model_fails_only_its_own_jobs(queue, reads, pdf, checkpoint):
    queue.add(pdf, load_preset("hello", model_path=checkpoint), "a")
    queue.add(pdf, "hello-v2", "b")
    (checkpoint / "chat_template.jinja").write_text("<image> edited")
    assert work(queue)[0] == "failed"
    assert "changed after" in queue.status()[0].error
    assert len(reads) == 1


def test_a_file_replaced_while_it_is_queued_does_not_keep_its_old_pages(queue, monkeypatch):
    take, changes = Snapshot.take, [3]

    def change_then_take(path):
        if changes:
            book("grows.pdf", changes.pop())
        return take(path)

    monkeypatch.setattr(Snapshot, "take", change_then_take)
    assert queue.add(book("grows.pdf", 1), "hello").jobs[0].pages_total == 3
    changes += [4, 5, 6]
    assert "keeps changing" in str(queue.add("grows.pdf", "hello").refused[0])


def test_priority_first_and_then_the_loaded_model(queue, reads, monkeypatch):
    loads, load = [], runtime.load_runtime
    monkeypatch.setattr("vlmkit.jobs.worker.load_runtime", lambda *a: loads.append(1) or load(*a))
    for number, preset in enumerate(["hello", "random"] * 3):
        queue.add(book(f"{number}.pdf", number + 1), preset, pages="1", priority=number == 3)
    assert Lease(queue._store, "").next_plan().name == "3.pdf"
    work(queue)
    assert {name for name, _ in reads[:3]} == {"1.pdf", "3.pdf", "5.pdf"}
    assert len(loads) == 2


def test_cancelling_interrupts_a_page(queue, reads):
    (job,), _ = queue.add(book("stuck.pdf"), "hello")

    async def run():
        async with anyio.create_task_group() as group:
            group.start_soon(lambda: queue.work(until_empty=True))
            await until(lambda: reads)
            queue.cancel(job.id)

    anyio.run(run)
    assert queue.status()[0].state == "cancelled"


def test_a_deadline_fails_one_page(reads):
    queue = Queue(settings=Settings(page_deadline=0.1))
    queue.add([book("stuck.pdf", 1), book("fine.pdf")], "hello")
    assert work(queue) == ["failed", "done"]
    assert "deadline of 0.1 seconds" in queue.status()[0].error


def test_an_unwritable_folder_loses_no_page(queue, reads, pdf):
    queue.add(pdf, "hello", "out")
    Path("out/report.md").mkdir()
    assert work(queue) == ["failed"]
    assert "cannot write" in queue.status()[0].error
    Path("out/report.md").rmdir()
    queue.retry()
    assert (work(queue), len(reads)) == (["done"], 1)


def test_a_full_disk_loses_no_page(queue, reads, pdf, monkeypatch):
    queue.add(pdf, "hello")
    database, finish, tries = queue._store._db, Lease.finish, []

    def finish_on_a_full_disk(lease, claim, page, run):
        tries.append(claim)
        database.execute(f"PRAGMA max_page_count = {1 if len(tries) < 3 else 1 << 30}")
        return finish(lease, claim, PageResult(**vars(page) | {"raw": page.raw + " " * 99999}), run)

    monkeypatch.setattr(Lease, "finish", finish_on_a_full_disk)
    assert (work(queue), len(reads), len(tries)) == (["done"], 1, 3)


def test_a_lapsed_lease_frees_its_pages_and_its_late_result_is_refused(queue, pdf, monkeypatch):
    queue.add(pdf, "hello")
    slow, other = Lease(queue._store, ""), Lease(queue._store, "")
    plan = slow.next_plan()
    monkeypatch.setattr(lease_module, "LEASE_SECONDS", -1)
    (claim,) = slow.claim(plan.fingerprint, 4, is_idle=True)
    monkeypatch.undo()
    assert other.claim(plan.fingerprint, 4, is_idle=True) == []
    other.renew()
    (again,) = other.claim(plan.fingerprint, 4, is_idle=True)
    page, run = PageResult("report.pdf", 1), Run(plan.preset)
    assert (slow.finish(claim, page, run), other.finish(again, page, run)) == (False, True)


def test_a_page_that_kills_its_workers_takes_no_other_with_it(queue, reads, monkeypatch):
    queue.add(book("a.pdf", 6), "hello")
    deaths = 0
    with monkeypatch.context() as patch:
        patch.setattr(lease_module, "LEASE_SECONDS", -1)
        while deaths < GIVES_UP:
            worker = Lease(queue._store, "")
            plan = worker.next_plan()
            claims = worker.claim(plan.fingerprint, 4, is_idle=True)
            if any(claim.page_no == 2 for claim in claims):
                deaths += 1
            else:
                for claim in claims:
                    blank = PageResult("a.pdf", claim.page_no, status="blank")
                    worker.finish(claim, blank, Run(plan.preset))
            Lease(queue._store, "").renew()
    assert work(queue) == ["partial"]
    assert queue.status()[0].error == f"page 2 is failed: {lease_module.DIED}"
    # New workers took pages 5 and 6 before the suspects.
    assert sorted(page_no for _, page_no in reads) == [3, 4]
    statuses = [page.status for page, _ in queue.stored(1)]
    assert statuses == ["blank", "failed", "ok", "ok", "blank", "blank"]


def test_writers_that_keep_dying_do_not_all_blame_one_job(queue, reads, monkeypatch):
    queue.add([book("a.pdf", 1), book("b.pdf", 2)], "hello")
    work(queue)
    queue.retry(1), queue.retry(2)
    monkeypatch.setattr(lease_module, "LEASE_SECONDS", -1)
    taken = []
    for _ in range(4):
        taken.append(Lease(queue._store, "").claim_writing()[0])
        Lease(queue._store, "").renew()
    assert sorted(taken) == [1, 1, 2, 2]


def test_a_page_that_crashes_the_renderer_fails_alone(queue, monkeypatch):
    crashes, run = [], HelperPool.run

    async def run_or_crash(pool, function, *arguments, **options):
        if function is tasks.render and arguments[1] == 2:
            crashes.append(1)
            return await run(pool, os._exit, 11)
        return await run(pool, function, *arguments, **options)

    monkeypatch.setattr(HelperPool, "run", run_or_crash)
    queue.add(book("a.pdf", 3), "hello")
    assert (work(queue), len(crashes)) == (["partial"], GIVES_UP)
    assert "page 2 is failed: the process that handled it died" in queue.status()[0].error
    assert Path("vlmkit-output/a.md").read_text().count("Hello") == 2


def test_no_two_sources_share_an_output(queue):
    names = ["x/a.pdf", "y/a.pdf", "z/a.pdf", "x/A.png", "x/a.report.pdf", "x/v1.2.pdf", "y/a.pdf"]
    for number, name in enumerate(names[:-1], 1):
        book(name, number)
    Image.new("L", (9, 9)).save("x/A.png")
    stems = [Path(queue.add(name, "hello").jobs[0].output).name for name in names]
    assert stems == ["a", "a.pdf", "a.pdf-2", "A.png", "a.report.pdf", "v1.2", "a.pdf"]


def test_the_file_is_private_and_holds_no_password(reads, tmp_path):
    queue = Queue(settings=Settings(password="sesame-9"))
    queue.add(write_pdf(tmp_path / "a.pdf", encrypt="sesame-9"), "hello")
    assert work(queue) == ["done"]
    files = [file for file in (tmp_path / "state").iterdir() if file.suffix != ".lock"]
    assert Counter(stat.S_IMODE(file.stat().st_mode) for file in files) == {0o600: 3}
    stored = b"".join(file.read_bytes() for file in files)
    assert (b"Hello" in stored, b"sesame" in stored) == (True, False)
    assert queue.prune() == 1
    assert b"Hello" not in b"".join(file.read_bytes() for file in files)


def test_files_that_are_not_this_format_are_refused(queue, pdf):
    queue._store._db.execute("PRAGMA user_version = 99")
    sqlite3.connect("other.db").execute("CREATE TABLE mine (x)").connection.close()
    for path, message in [
        (None, "format 99"),
        ("other.db", "another program"),
        (pdf, "not a data"),
    ]:
        with pytest.raises(SetupError, match=message):
            Queue(path)


def test_a_watched_file_is_taken_once_it_is_whole(queue, reads, monkeypatch):
    monkeypatch.setattr(watch, "QUIET_SECONDS", 0.1)
    content = book("whole.pdf").read_bytes()
    book("in/early.pdf", 1)
    Path("in/late.pdf").write_bytes(content[:-30])

    async def run():
        async with anyio.create_task_group() as group:
            order = queue.order("hello", Path("in/out"), ["md", "overlay"], None, 0)
            group.start_soon(watch.watch, queue, Path("in"), order)
            group.start_soon(queue.work)
            await until(lambda: [job.state for job in queue.status()] == ["done"])
            Path("in/late.pdf").write_bytes(content)
            await until(lambda: [job.state for job in queue.status()] == ["done", "done"])
            await anyio.sleep(0.5)
            group.cancel_scope.cancel()

    anyio.run(run)
    assert [Path(job.source).name for job in queue.status()] == ["early.pdf", "late.pdf"]


def test_a_crash_while_checking_a_page_loses_no_text(queue, reads, pdf, monkeypatch):
    run = HelperPool.run

    async def run_or_crash(pool, function, *arguments, **options):
        if function is decode_page and arguments[0].status == "ok":
            return await run(pool, os._exit, 11)
        return await run(pool, function, *arguments, **options)

    monkeypatch.setattr(HelperPool, "run", run_or_crash)
    queue.add(pdf, "hello")
    assert work(queue) == ["partial"]
    assert "Hello" in Path("vlmkit-output/report.md").read_text()


def test_stored_pages_keep_their_key(queue, pdf):
    plan = Plan(*[None] * 4, load_preset("smoldocling"), "abc", "", [], 0)
    assert plan.fingerprint == "11a5a6d6ae7081f02618e2908a3a7eef"
    assert replace(plan, preset=load_preset("smoldocling", turn=0)).fingerprint != plan.fingerprint


def test_the_commands(run, reads):
    run("queue", "add", book("a.pdf"), book("b.pdf", 3), "missing.pdf", "-p", "hello", status=1)
    run("queue", "cancel", 2)
    run("queue", "work", "--until-empty")
    first, second = json.loads(run("queue", "status", "--json").out)
    expected = {"id": 1, "source": "a.pdf", "preset": "hello", "pages_total": 2, "pages_done": 2}
    assert expected.items() <= first.items()
    assert (first["state"], second["state"]) == ("done", "cancelled")
    run("queue", "retry", 2)
    assert "1 done, 1 queued; 3 pages to go" in run("queue", "status").out
    assert "forgot 1" in run("queue", "prune").out
    assert "no job 1" in run("queue", "cancel", 1, status=2).err
    assert "cuda:99" in run("queue", "work", "--device", "cuda:99", status=2).err
    assert "queued" in run("queue", "status").out


def test_convert_resumes(run, reads):
    run("convert", book("a.pdf", 3), "-p", "hello", "--pages", "1-2")
    assert "reusing 2 pages" in run("convert", "a.pdf", "-p", "hello").err
    assert sorted(reads) == [("a.pdf", 1), ("a.pdf", 2), ("a.pdf", 3)]
    assert Path("vlmkit-output/a.md").read_text().count("Hello") == 3
