"""A small local model as the agent for `skillramp eval`. It needs PyTorch and transformers.

python bench/small_model_agent.py [MODEL]

It gives the model the installed skill's instructions and the prompt on stdin, and prints the reply.
"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

if __name__ == "__main__":
    torch.set_num_threads(1)
    name = sys.argv[1] if sys.argv[1:] else "google/flan-t5-base"
    files = Path(".agents/skills").glob("*/SKILL.md")
    instructions = " ".join(file.read_text().split("---\n", 2)[2] for file in files)
    tokenizer = AutoTokenizer.from_pretrained(name)
    prompt = f"Read this: {instructions}\nNow answer this question: {sys.stdin.read()}"
    model = AutoModelForSeq2SeqLM.from_pretrained(name)
    reply = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=20)
    print(tokenizer.decode(reply[0], skip_special_tokens=True))
