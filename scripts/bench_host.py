"""The host's CPU time a page for each stage, with recorded output in place of inference.

    vlmkit convert PDFS -p PRESET --to raw -o RAW
    python scripts/bench_host.py PRESET PDFS RAW

Stages marked "serial" share the main process's interpreter. The others run in helper processes.
Last, the same pages go through a real queue, with a helper on each core.
"""

import argparse
import gc
import json
import math
import os
import pickle
import tempfile
import time
import zlib
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

# As in the helpers. NumPy's idle threads spin, which would count as work.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import anyio

import vlmkit
from vlmkit.backends.local import LocalBackend
from vlmkit.backends.rendering import prepare
from vlmkit.conversion import tasks
from vlmkit.conversion.scratch import scratch_folder
from vlmkit.engine.device import GPU_TUNING
from vlmkit.engine.drafts.drafter import Drafter
from vlmkit.engine.drafts.warm_up import warm_lexicon
from vlmkit.engine.layout import Chunk, Shape, lay_out
from vlmkit.engine.sequence import Request, Sequence
from vlmkit.helpers.pool import HelperPool
from vlmkit.markup.syntax import SYNTAXES
from vlmkit.models.decoder import MAX_WIDTH
from vlmkit.models.library import Library, Model
from vlmkit.models.prompts import Vocabulary
from vlmkit.outputs.targets import Target
from vlmkit.pages.source import Selection, Source
from vlmkit.raw import Answer, RawPage
from vlmkit.results import Run

spent = Counter()
answers = {}
"""By the image that each was about."""


@contextmanager
def stage(name):
    started = time.process_time()
    yield
    spent[name] += time.process_time() - started


def receive(value):
    """Pass a value as a helper passes it back."""
    with stage("send results"):
        message = pickle.dumps(value, protocol=5)
    with stage("serial: receive results"):
        return pickle.loads(message)


def replay(running):
    """Step one batch of (sequence, its recorded tokens) until every page has ended."""
    while running:
        chunks = [Chunk(row, seq.past, seq.proposal) for row, (seq, _) in enumerate(running)]
        count = sum(len(chunk.tokens) for chunk in chunks)
        lay_out(chunks, Shape(0, len(chunks), MAX_WIDTH, count, count))
        for chunk, (sequence, tokens) in zip(chunks, running, strict=True):
            width = len(chunk.tokens)
            sequence.accept(tokens[chunk.past + 1 :][:width], [1.0] * width)
            sequence.draft([])
        running = [page for page in running if not page[0].stop_reason]


def recorded(file):
    """The text of each answer. A page that was read whole has only one."""
    raw = file.read_text()
    return [answer["text"] for answer in json.loads(raw)["answers"]] if raw[:1] == "{" else [raw]


def read(source, page_no, texts, preset, family, lexicon, running):
    """Ask as a backend does, and leave the decoding of each answer in `running`."""
    raw, vocabulary = RawPage(page_no), lexicon.vocabulary
    while not raw.answers or raw.mode == "regions":
        with stage("read the words and render" if not raw.answers else "prove and plan"):
            prepared = prepare(source, raw, preset, family)
        raw, questions = receive(prepared)
        if not questions:
            break
        for question in questions:
            text = texts.pop(0) if len(texts) > 1 else texts[0]
            tokens = vocabulary.encode(text) + [min(vocabulary.end_ids)] * MAX_WIDTH
            with stage("serial: index the text layer"):
                drafter = Drafter(lexicon, question.text, GPU_TUNING.draft_threshold)
            request = Request(preset, SYNTAXES[preset.format], (1, 1), None, drafter)
            sequence = Sequence(request, vocabulary, "coarse", 0, len(tokens))
            sequence.accept(tokens[:1], [1.0])
            running.append((sequence, tokens))
            answer = Answer(question.prompt, question.geometry, text, math.prod(question.grid))
            answer = replace(answer, task=question.task, parts=question.parts)
            answers[zlib.crc32(question.tiles)] = answer
            raw = replace(raw, answers=(*raw.answers, answer))
    return raw


def convert(preset, family, lexicon, pdfs, raw_folder, output, spool):
    running, count = [], 0
    for pdf in pdfs:
        source, pages = Source(pdf.name, pdf).hashed(), []
        # Proofs and text layers are remembered by the digest, and each round must make its own.
        source = replace(source, digest=os.urandom(32).hex())
        for page_no in source.page_numbers(Selection()):
            texts = recorded(raw_folder / f"{pdf.stem}.page-{page_no}.raw.txt")
            raw = read(source, page_no, texts, preset, family, lexicon, running)
            with stage("check and crop"):
                page = tasks.finish(raw, source, preset, spool)
            pages.append(receive(page))
        with stage("join and write"):
            tasks.write_spooled(source, Run(preset), pages, spool, Target(output / pdf.stem))
        count += len(pages)
    with stage("serial: schedule and draft"):
        replay(running)
    return count


class Replay(LocalBackend):
    capacity = 64

    async def load(self):
        return None

    async def _ask(self, question, spent):
        return answers[zlib.crc32(question.tiles)]


def work_queue(preset, pdfs, folder):
    """The seconds that a queue takes over two copies of each file, once its helpers are warm."""
    backend = Replay(preset, vlmkit.Settings())
    backend.helpers = HelperPool(vlmkit.Settings().cores)
    queue = vlmkit.Queue(folder / "queue")
    work = partial(queue.work, until_empty=True, open_backend=lambda plan: nullcontext(backend))
    for inputs in (folder / "warm-up", folder / "timed"):
        inputs.mkdir()
        for number, pdf in enumerate(pdfs * 2):
            # A comment makes each copy new to the queue and to the helpers.
            (inputs / f"{number}.pdf").write_bytes(pdf.read_bytes() + b"\n%% %f" % time.time())
        queue.add(inputs, preset, inputs / "out")
        started = time.perf_counter()
        anyio.run(work)
    seconds = time.perf_counter() - started
    assert {job.state for job in queue.status()} <= {"done", "partial"}
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("preset")
    parser.add_argument("pdfs", type=Path)
    parser.add_argument("raw", type=Path)
    args = parser.parse_args()
    preset = vlmkit.load_preset(args.preset)
    model = Model(preset, Library(vlmkit.Settings().cache_dir))
    lexicon = warm_lexicon(Vocabulary(model.checkpoint, model.family), SYNTAXES[preset.format])
    pdfs = sorted(args.pdfs.glob("*.pdf"))
    with tempfile.TemporaryDirectory() as output, scratch_folder() as spool:
        for _ in range(2):  # the first round warms the caches
            spent.clear()
            gc.freeze()  # as in the helpers
            pages = convert(preset, model.family, lexicon, pdfs, args.raw, Path(output), spool)
        queued = work_queue(preset, pdfs, Path(output))
    serial = sum(seconds for name, seconds in spent.items() if name.startswith("serial"))
    for name, seconds in [*sorted(spent.items()), ("SERIAL", serial), ("WHOLE", spent.total())]:
        print(f"{name:30} {1000 * seconds / pages:6.1f} ms a page")
    print(f"through a queue: {2 * pages / queued:.1f} pages/s")


if __name__ == "__main__":
    main()
