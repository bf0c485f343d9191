#!/usr/bin/env bash
# Installs a wheel beside one version of PyTorch, outside the checkout, and runs the demo and the suite.
# Usage: beside_torch.sh WHEEL MINOR_VERSION TARGET...
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
wheel=$(realpath "$1") version=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
uv venv --quiet --python "$checkout/.venv/bin/python" environment
export VIRTUAL_ENV=$work/environment PATH=$work/environment/bin:$PATH
unset PYTHONDONTWRITEBYTECODE # uv compiles nothing ahead, and the suite starts hundreds of processes
uv pip install --quiet "torch==$version.*" "$wheel" --requirements "$checkout/requirements-dev.txt"
python "$checkout/examples/demo.py" --tokens 8 --steps 3

cd "$checkout"
for target in "$@"; do
    echo "PyTorch $version, on $target"
    left_out=slow
    [ "$target" = host ] || left_out="slow or compiles_long"
    PONTE_TARGET=$target python -m pytest -n auto --maxprocesses 8 --dist worksteal -m "not ($left_out)"
done
