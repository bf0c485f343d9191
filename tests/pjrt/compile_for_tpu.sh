#!/usr/bin/env bash
# compile_for_tpu.sh COMPILE_AHEAD LIBTPU FOLDER
# Compiles every StableHLO file in a folder for a TPU v5e, with no chip.
set -euo pipefail

# libtpu asks a cloud metadata server about the machine when it loads. It is told not to, and runs
# in a network namespace that has only loopback, so that it could not.
isolate=(unshare --net)
[ "$(id -u)" = 0 ] || isolate+=(--map-root-user)
"${isolate[@]}" env TPU_SKIP_MDS_QUERY=1 TPU_ACCELERATOR_TYPE=v5litepod-4 \
    TPU_WORKER_HOSTNAMES=localhost TPU_LOG_DIR="$3/logs" "$1" "$2" v5e:2x2 "$3"/*.mlir
