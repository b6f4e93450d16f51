#!/usr/bin/env bash
# Usage: install_cuda.sh PYTHON FOLDER
# Makes a CUDA toolkit of NVIDIA's wheels in FOLDER, unless it is there, and prints its nvcc's path.
set -euo pipefail

python=$1
folder=$(realpath -m "$2")
wheels=$(dirname "${BASH_SOURCE[0]}")/cuda-requirements.txt
toolkit=$folder/nvidia/cu13

if ! cmp -s "$wheels" "$folder/cuda-requirements.txt"; then
  echo "== installing CUDA in $folder" >&2
  "$python" -m pip install --quiet --disable-pip-version-check --no-deps --upgrade \
    --target "$folder" --requirement "$wheels" >&2
  # The wheels lack the names by which nvcc and the linker look for libraries.
  ln -sfn lib "$toolkit/lib64"
  for library in "$toolkit"/lib/*.so.13; do ln -sf "${library##*/}" "${library%.13}"; done
  cp "$wheels" "$folder/"
fi
echo "$toolkit/bin/nvcc"
