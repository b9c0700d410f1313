#!/bin/sh
# Make sure that there is a MinIO server for the tests: the machine's own, or one installed into ./.minio.
set -eu

if command -v minio >/dev/null || [ -x .minio/bin/minio ]; then
    exit 0
fi
for conda in micromamba mamba conda; do
    if command -v "$conda" >/dev/null; then
        echo "Installing MinIO from conda-forge into .minio"
        exec "$conda" create --yes --quiet --prefix "$PWD/.minio" --override-channels --channel conda-forge minio-server
    fi
done
echo "The long tests need MinIO. Put minio on the PATH, or install micromamba, which fetches it." >&2
exit 1
