#!/usr/bin/env bash
# Installs tsvq outside the checkout from a wheel, a source package or a git URL, and tries it.
set -euo pipefail
images=$(cd "$(dirname "$0")/../sample_images" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"${PYTHON:-python3}" -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet --disable-pip-version-check "$1"
cd "$scratch"
PATH=$scratch/venv/bin:$PATH

tsvq encode "$images/ct" -o exact.tsvq
tsvq decode exact.tsvq -o exact
diff -r "$images/ct" exact
tsvq encode "$images/ct/001.dcm" --ratio 10 -o lossy.tsvq
tsvq decode lossy.tsvq -o lossy.dcm
tsvq compare "$images/ct/001.dcm" lossy.dcm
test -f venv/lib/python3*/site-packages/tsvq_codec/py.typed
