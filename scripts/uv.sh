#!/usr/bin/env bash
# Run uv (https://docs.astral.sh/uv/), first installing it into .uv/ if it is not on the PATH.
set -euo pipefail
project_directory=$(cd "$(dirname "$0")/.." && pwd)

if ! uv_path=$(command -v uv); then
  uv_path=$project_directory/.uv/bin/uv
  if [ ! -x "$uv_path" ]; then
    # Outside the checkout, so that pyenv does not require the version in .python-version.
    (cd / && python3 -m venv "$project_directory/.uv")
    "$project_directory/.uv/bin/python" -m pip install --quiet uv
  fi
fi

# uv downloads an interpreter that it cannot find, and pyenv's shims hide all versions but the active one.
if command -v pyenv >/dev/null; then
  pyenv_root=$(pyenv root)
  PATH=${PATH//"$pyenv_root/shims:"/}$(printf ':%s' "$pyenv_root"/versions/3.1[2-9]*/bin)
fi
exec "$uv_path" "$@"
