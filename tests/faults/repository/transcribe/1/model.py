import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3]))

import planted  # noqa: F401

from chemscribe.triton.backend import EngineModel as TritonPythonModel  # noqa: F401
