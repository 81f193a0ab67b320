"""Put the transcription task together with an engine in this process."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from chemscribe.engine.engine import Engine
from chemscribe.engine.loading import check_device, load_runner
from chemscribe.engine.options import Options
from chemscribe.tasks.tokens import WordTokenizer
from chemscribe.tasks.transcribe.labels import build_grammar
from chemscribe.tasks.transcribe.task import TranscribeTask
from chemscribe_export.folder import ModelFolder
from chemscribe_export.store import open_model
from chemscribe_kernels import constraint


def load_embedded(options: Options) -> tuple[TranscribeTask, Engine]:
    def load(folder: ModelFolder) -> tuple[TranscribeTask, Engine]:
        # Checking the weights releases the GIL, so it overlaps with Numba's slow first call.
        with ThreadPoolExecutor(1) as pool:
            runner = pool.submit(load_runner, folder, options)
            tokenizer = WordTokenizer(folder.file("tokenizer.json"))
            grammar = build_grammar(tokenizer)
            constraint.start(grammar, np.empty(constraint.STATE_SIZE, np.int64))
        version = f"{folder.version}-{options.device}-{options.chosen_precision}"
        engine = Engine(runner.result(), grammar, version, options)
        return TranscribeTask(engine, tokenizer), engine

    check_device(options)
    return open_model(options.model_path, load)
