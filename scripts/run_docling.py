"""Docling's VLM pipeline on the CPU, as bench.py runs it in Docling's own environment."""

import argparse
from pathlib import Path

from docling.datamodel.accelerator_options import AcceleratorOptions
from docling.datamodel.base_models import InputFormat
from docling.datamodel.pipeline_options import VlmConvertOptions, VlmPipelineOptions
from docling.datamodel.vlm_engine_options import TransformersVlmEngineOptions
from docling.document_converter import DocumentConverter, PdfFormatOption
from docling.pipeline.vlm_pipeline import VlmPipeline

PRESETS = {
    "granite-docling": "granite_docling",
    "granite-docling-v2": "granite_docling_v2_500m",
    "smoldocling": "smoldocling",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("preset", choices=PRESETS)
parser.add_argument("dtype")
parser.add_argument("threads", type=int)
parser.add_argument("pdfs", type=Path, nargs="+")
parser.add_argument("-o", "--output", type=Path, required=True)
args = parser.parse_args()

engine = TransformersVlmEngineOptions(torch_dtype=args.dtype)
options = VlmPipelineOptions(
    vlm_options=VlmConvertOptions.from_preset(PRESETS[args.preset], engine_options=engine),
    accelerator_options=AcceleratorOptions(device="cpu", num_threads=args.threads),
)
pdf_option = PdfFormatOption(pipeline_cls=VlmPipeline, pipeline_options=options)
for result in DocumentConverter(format_options={InputFormat.PDF: pdf_option}).convert_all(
    args.pdfs
):
    result.document.save_as_json(args.output / f"{result.input.file.stem}.json")
    result.document.save_as_markdown(args.output / f"{result.input.file.stem}.md")
