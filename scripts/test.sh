#!/usr/bin/env bash
# Set up the test environments and run the tests. Arguments go to pytest.
#
#   scripts/test.sh [ARGUMENTS]         every test, each in the environment that it needs
#   scripts/test.sh quick [ARGUMENTS]   the fast tests of the main environment
set -euo pipefail
cd "$(dirname "$0")/.."
unset VIRTUAL_ENV

# install_environment DIRECTORY PYTHON_VERSION [INSTALL_ARGUMENTS]
install_environment() {
  scripts/uv.sh venv --quiet --allow-existing --python "$2" "$1"
  scripts/uv.sh pip install --quiet --python "$1" --editable '.[cluster]' --group test "${@:3}"
}

# PyRadiomics has no wheel, and its build needs a C compiler.
install_pyradiomics() {
  install_environment .venv-pyradiomics 3.12 setuptools wheel
  PYTHONPATH=$PWD/scripts/pyradiomics_build scripts/uv.sh pip install --quiet --python .venv-pyradiomics \
    --no-build-isolation pyradiomics==3.0.1 2>.venv-pyradiomics/build.log ||
    echo "PyRadiomics did not build (see .venv-pyradiomics/build.log), so the tests that need it cannot run."
}

# run_tests DIRECTORY ENVIRONMENT [PYTEST_ARGUMENTS]
exit_status=5 # pytest's status when no test is selected
run_tests() {
  local status=0
  "$1/bin/python" -m pytest --numprocesses auto --dist loadfile --environment="$2" "${@:3}" || status=$?
  if [ "$status" != 5 ] && { [ "$exit_status" = 5 ] || [ "$exit_status" = 0 ]; }; then
    exit_status=$status
  fi
}

install_environment .venv "$(cat .python-version)"
if [ "${1:-}" = quick ]; then
  run_tests .venv main -m "not slow" "${@:2}"
else
  install_environment .venv-3.12 3.12 --group scene
  install_pyradiomics
  run_tests .venv main "$@"
  run_tests .venv-3.12 python312 "$@"
  run_tests .venv-pyradiomics pyradiomics "$@"
fi
exit "$exit_status"
