"""The engine that a gateway's settings ask for: embedded, a local Triton, or replicas."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing

from chemscribe.engine.loading import check_device
from chemscribe.engine.options import Options
from chemscribe.errors import ChemScribeError, InputError
from chemscribe.network import LOOPBACK
from chemscribe.tasks.tokens import WordTokenizer
from chemscribe.tasks.transcribe.loading import load_embedded
from chemscribe.tasks.transcribe.task import TranscribeTask
from chemscribe_export.store import open_model


@asynccontextmanager
async def running_task(triton: tuple[str, ...], options: Options) -> AsyncIterator[TranscribeTask]:
    if not triton:
        task, engine = load_embedded(options)
        with closing(engine):
            task.warm_up().result()
            yield task
        return
    require_triton_extra()
    from chemscribe.triton.pool import TritonPool
    from chemscribe.triton.supervisor import supervised

    if triton != ("local",) and options != Options(options.model):
        raise InputError("the device, precision, threads and stall time are the replicas' to set")
    check_device(options)
    # The gateway turns text into tokens, so it needs the model's tokenizer, but not its weights.
    version, tokenizer = open_model(
        options.model_path,
        lambda folder: (folder.version, WordTokenizer(folder.file("tokenizer.json"))),
    )
    async with AsyncExitStack() as stack:
        if triton == ("local",):
            triton = (await stack.enter_async_context(supervised(options, LOOPBACK, 0)),)
        yield TranscribeTask(
            await stack.enter_async_context(TritonPool(triton, version)), tokenizer
        )


def require_triton_extra() -> None:
    try:
        import tritonclient  # noqa: F401
    except ModuleNotFoundError:
        raise ChemScribeError("Triton needs ChemScribe's 'triton' extra") from None
