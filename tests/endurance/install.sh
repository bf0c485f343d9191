#!/usr/bin/env bash
# Installs the committed tree in each way, into a new environment that has one version of PyTorch, and
# uses it from outside the checkout. Usage: install.sh TORCH_VERSION [WAY...]
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
version=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
python3 -m venv environment
export PATH=$work/environment/bin:$PATH PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
pip install "torch==$version" numpy transformers build "scikit-build-core>=1.2" cmake ninja
git clone --quiet "$checkout" clone

for way in ${@:-folder wheel sdist git folder+ wheel+ sdist+ git+}; do
    # A plus asks for build isolation.
    for_pip=--no-build-isolation for_build=--no-isolation
    if [[ $way == *+ ]]; then for_pip='' for_build=''; fi
    rm -rf dist
    case ${way%+} in
    folder) source=./clone ;;
    git) source=git+file://$work/clone ;;
    wheel | sdist) python -m build $for_build "--${way%+}" --outdir dist clone >build.log && source=$(echo dist/*) ;;
    *) echo "the ways are folder, wheel, sdist and git" >&2 && exit 2 ;;
    esac
    pip install --no-cache-dir $for_pip "$source"
    python - "$version" <<'CHECK'
import importlib.resources, sys, torch

assert torch.__version__.partition("+")[0] == sys.argv[1], "installing moved PyTorch"
assert (importlib.resources.files("torch_ponte") / "py.typed").is_file()
x = torch.ones(3, device="ponte", requires_grad=True)
(x * x).sum().backward()
assert x.grad.tolist() == [2, 2, 2]
CHECK
    ponte info >/dev/null
    python clone/examples/demo.py --tokens 8 --steps 3 >/dev/null
    pip uninstall --yes torch-ponte
    echo "$way: works with PyTorch $version"
done
