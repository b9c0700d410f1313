#!/bin/sh
# Make sure that there is a Java 17 or newer: the machine's own, or one installed into ./.java.
set -eu

usable() {
    version=$("$1" -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p' | head -n 1)
    [ "${version:-0}" -ge 17 ]
}

if usable "${JAVA_HOME:+$JAVA_HOME/bin/}java"; then
    exit 0
fi
for conda in micromamba mamba conda; do
    if command -v "$conda" >/dev/null; then
        echo "Installing Java 17 from conda-forge into .java"
        "$conda" create --yes --quiet --prefix "$PWD/.java" --override-channels --channel conda-forge openjdk=17
        exit 0
    fi
done
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    echo "Installing Java with apt"
    apt-get update -qq
    apt-get install -y -qq openjdk-17-jre-headless || apt-get install -y -qq openjdk-21-jre-headless
    usable "${JAVA_HOME:+$JAVA_HOME/bin/}java" && exit 0
fi
echo "Spark needs Java 17 or newer. Install it, and check that JAVA_HOME, if set, points at it:" >&2
echo "    sudo apt-get install openjdk-17-jre-headless     # on macOS: brew install openjdk@17" >&2
exit 1
