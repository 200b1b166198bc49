#!/usr/bin/env bash
# Tries what `make dist` made, outside the checkout: the wheel, and the source package's decoder.
set -euo pipefail
dist=$(cd "$1" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH TSVQ_KERNELS

install() { # a new environment, and what goes into it
    "${PYTHON:-python3}" -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check --no-compile "${@:2}"
}

mkdir source
tar --extract --file "$dist"/tsvq-*.tar.gz --directory source --strip-components 1
images=source/sample_images

install wheel "$dist"/tsvq-*-manylinux*.whl
tsvq=wheel/bin/tsvq
diff -r -x _compiled -x __pycache__ source/tsvq_codec wheel/lib/python3*/site-packages/tsvq_codec
$tsvq encode $images/ct -o exact.tsvq
$tsvq decode exact.tsvq -o exact
diff -r $images/ct exact
$tsvq encode $images/ct/001.dcm --ratio 10 -o lossy.tsvq
$tsvq decode lossy.tsvq -o lossy.dcm
$tsvq compare $images/ct/001.dcm lossy.dcm

# The reference decoder, with no tsvq installed. It is slow, so it gets little to do.
install bare numpy zstandard
mkdir -p study/series study/empty
cp $images/ct/001.dcm study/series
$tsvq encode study -o study.tsvq
cd source
../bare/bin/python -m tests.reference ../study.tsvq ../study-again
diff -r ../study ../study-again
../bare/bin/python -m tests.reference ../lossy.tsvq ../lossy-again.dcm
cmp ../lossy.dcm ../lossy-again.dcm
# Some of its modules are imported only when a file needs them, and read the format pages.
for module in tests/reference/[a-z]*.py; do
    ../bare/bin/python -c "import tests.reference.$(basename "$module" .py)"
done
echo "The wheel and the source package work."
