from importlib.util import find_spec

_NEEDS = {"onnx": ["test_*.py"], "onnxscript": ["test_pytorch.py"], "torch": ["test_pytorch.py"]}
collect_ignore_glob = [x for name, files in _NEEDS.items() if not find_spec(name) for x in files]
