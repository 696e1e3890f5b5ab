"""llama.cpp's server with a DocTags model, as bench.py runs it. Writes each page's raw output."""

import argparse
import base64
import io
import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pypdfium2

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("server", help="the llama-server program")
parser.add_argument("model")
parser.add_argument("projector")
parser.add_argument("threads")
parser.add_argument("pdfs", type=Path, nargs="+")
parser.add_argument("-o", "--output", type=Path, required=True)
args = parser.parse_args()

pages = [
    (pdf.stem, n, page) for pdf in args.pdfs for n, page in enumerate(pypdfium2.PdfDocument(pdf), 1)
]
slots, local = min(len(pages), 6), build_opener(ProxyHandler({}))
with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]


def is_ready():
    try:
        return local.open(f"http://127.0.0.1:{port}/health").status == 200
    except OSError:
        return False


def read(stem, number, png):
    image = {"url": "data:image/png;base64," + base64.b64encode(png).decode()}
    content = [
        {"type": "image_url", "image_url": image},
        {"type": "text", "text": "Convert this page to docling."},
    ]
    body = {"messages": [{"role": "user", "content": content}], "temperature": 0}
    body |= {"max_tokens": 4096, "stop": ["</doctag>"]}
    url, headers = (
        f"http://127.0.0.1:{port}/v1/chat/completions",
        {"Content-Type": "application/json"},
    )
    reply = json.load(local.open(Request(url, json.dumps(body).encode(), headers)))
    text = reply["choices"][0]["message"]["content"]
    (args.output / f"{stem}.page-{number}.raw.txt").write_text(text, encoding="utf-8")


def png(page):
    page.render(scale=2).to_pil().save(buffer := io.BytesIO(), "PNG", compress_level=1)
    return buffer.getvalue()


command = [args.server, "-m", args.model, "--mmproj", args.projector, "--special", "--port", port]
command += ["--host", "127.0.0.1", "-t", args.threads, "-np", slots, "-c", 6144 * slots]
server = subprocess.Popen(list(map(str, command)))
try:
    while server.poll() is None and not is_ready():
        time.sleep(0.05)
    with ThreadPoolExecutor(slots) as pool:
        for call in [pool.submit(read, stem, number, png(page)) for stem, number, page in pages]:
            call.result()
finally:
    server.kill()
