"""Language models on the CPU.

model = lacuna.Model("HuggingFaceTB/SmolLM2-135M-Instruct")
for piece in model.chat("What is the capital of France?"):
    print(piece, end="", flush=True)
"""

from ._answer import Answer, ToolCall
from ._library import Error, ModelWarning, library
from ._model import Model
from ._runtime import Runtime
from ._sampling import Sampling

__all__ = ["Answer", "Error", "Model", "ModelWarning", "Runtime", "Sampling", "ToolCall"]
__version__: str = library.lacuna_version().decode()
