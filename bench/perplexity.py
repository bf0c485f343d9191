"""The perplexity of a pretrained Llama in each width of weight, on Python's reference manual."""

import argparse

import torch
import transformers as hf
from llama import WIDTHS, in_width
from padding import paragraphs

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOWS, WINDOW = 12, 512


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--device", default="ponte")
    args = parser.parse_args()
    tokenizer = hf.AutoTokenizer.from_pretrained(args.model)
    tokens = [x for text in paragraphs() for x in tokenizer(text + "\n\n").input_ids]
    windows = torch.tensor(tokens[: WINDOWS * WINDOW], device=args.device).view(-1, 1, WINDOW)
    for width in WIDTHS:
        model = hf.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
        model = in_width(model, width).to(args.device)
        losses = [model(input_ids=x, labels=x).loss for x in windows]
        print(f"{width:6}{torch.stack(losses).mean().exp().item():8.2f}", flush=True)


if __name__ == "__main__":
    main()
