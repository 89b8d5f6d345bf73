#!/usr/bin/env bash
set -euo pipefail

fail() {
  echo "error: $*" >&2
  exit 1
}

[[ $VERSION =~ ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$ ]] || fail "give \`version\` a release's tag, such as v0.2.0"
[[ $REPOSITORY =~ ^[A-Za-z0-9-]+/[A-Za-z0-9._-]+$ ]] || fail "give \`repository\` as OWNER/NAME"
case $RUNNER_OS-$RUNNER_ARCH in
  Linux-X64) file=x86_64-unknown-linux-musl.tar.gz ;;
  Linux-ARM64) file=aarch64-unknown-linux-musl.tar.gz ;;
  macOS-X64) file=x86_64-apple-darwin.tar.gz ;;
  macOS-ARM64) file=aarch64-apple-darwin.tar.gz ;;
  Windows-X64) file=x86_64-pc-windows-msvc.zip ;;
  *) fail "there is no release for $RUNNER_OS on $RUNNER_ARCH: use another runner" ;;
esac
name=beanpole-${VERSION#v}-${file%%.*}
file=beanpole-${VERSION#v}-$file

mkdir -p "$RUNNER_TEMP/beanpole"
cd "$RUNNER_TEMP/beanpole"
for asset in SHA256SUMS "$file"; do
  url=$GITHUB_SERVER_URL/$REPOSITORY/releases/download/v${VERSION#v}/$asset
  curl --fail --silent --show-error --location --retry 3 --output "$asset" "$url" ||
    fail "$url cannot be downloaded: check \`version\` and \`repository\`"
done

# The three systems have openssl in common, and no sha256sum.
digest() {
  openssl dgst -sha256 -r "$1" | cut -c1-64
}
[[ -z $SHA256 || $SHA256 == "$(digest SHA256SUMS)" ]] || fail "SHA256SUMS is not the file that \`sha256\` pins"
grep -qxF "$(digest "$file")  $file" SHA256SUMS || fail "$file does not have its checksum, and is not installed"

if [[ $file == *.zip ]]; then unzip -qo "$file"; else tar -xzf "$file"; fi
echo "$RUNNER_TEMP/beanpole/$name" >>"$GITHUB_PATH"
