import importlib
import sys

# Imported when chosen, since some load PyTorch.
_MODES = {"survey": "bench.survey.command_line", "models": "bench.models", "new_sizes": "bench.new_sizes"}

if __name__ == "__main__":
    arguments = sys.argv[1:]
    module = _MODES[arguments.pop(0)] if arguments and arguments[0] in _MODES else "bench.command_line"
    raise SystemExit(importlib.import_module(module).main(arguments))
