#!/usr/bin/env bash
# Builds a release in dist/: static binaries in archives, Debian packages and checksums.
# It needs Go, git, GNU tar and dpkg-deb. TARGETS="linux/amd64 …" builds only those.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

version=${1:-}
version=${version#v}
if (($# != 1)) || [[ ! $version =~ ^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$ ]]; then
  echo "usage: scripts/release.sh VERSION, such as 1.2.0 or 1.2.0-rc.1" >&2
  exit 2
fi
programs=(sluice sluice-load)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Files are dated by the commit, and not by the day of the build.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH

build() { # OS ARCH FOLDER
  CGO_ENABLED=0 GOOS=$1 GOARCH=$2 go build -trimpath -o "$3/" \
    -ldflags "-s -X github.com/sluice-gateway/sluice/internal/process/version.release=v$version" ./cmd/...
}

write_completions() {
  build "$(go env GOHOSTOS)" "$(go env GOHOSTARCH)" "$work/host"
  mkdir "$work/completions"
  for program in "${programs[@]}"; do
    for shell in bash zsh fish; do
      "$work/host/$program" completion "$shell" >"$work/completions/$program.$shell"
    done
  done
}

archive() { # FOLDER
  cp -R LICENSE README.md docs "$work/completions" "$1"
  tar --create --directory "$work" --sort name --owner 0 --group 0 --numeric-owner --mtime "@$SOURCE_DATE_EPOCH" "${1##*/}" |
    gzip --no-name >"$work/dist/${1##*/}.tar.gz"
}

package() { # ARCH FOLDER
  local root=$work/deb-$1 size
  for program in "${programs[@]}"; do
    install -D "$2/$program" "$root/usr/bin/$program"
    install -Dm644 "$work/completions/$program.bash" "$root/usr/share/bash-completion/completions/$program"
    install -Dm644 "$work/completions/$program.zsh" "$root/usr/share/zsh/vendor-completions/_$program"
    install -Dm644 "$work/completions/$program.fish" "$root/usr/share/fish/vendor_completions.d/$program.fish"
  done
  install -Dm644 -t "$root/etc/sluice" deploy/debian/sluice.yaml
  install -Dm600 -t "$root/etc/sluice" deploy/debian/sluice.env
  install -Dm644 -t "$root/usr/lib/systemd/system" deploy/debian/sluice.service
  install -Dm644 -t "$root/usr/share/doc/sluice" docs/*.*
  install -Dm644 -t "$root/usr/share/doc/sluice/guides" docs/guides/*
  install -Dm644 -t "$root/usr/share/doc/sluice/reference" docs/reference/*
  install -Dm644 LICENSE "$root/usr/share/doc/sluice/copyright"
  size=$(du -sk --apparent-size "$root" | cut -f1)

  install -D -t "$root/DEBIAN" deploy/debian/{postinst,prerm,postrm}
  printf '/etc/sluice/%s\n' sluice.yaml sluice.env >"$root/DEBIAN/conffiles"
  (cd "$root" && find usr -type f | LC_ALL=C sort | xargs md5sum) >"$root/DEBIAN/md5sums"
  # To Debian, 1.2.0~rc.1 comes before 1.2.0.
  sed "s/@VERSION@/${version/-/\~}/; s/@ARCH@/$1/; s/@SIZE@/$size/" deploy/debian/control >"$root/DEBIAN/control"
  dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$work/dist/sluice_${version}_$1.deb" >/dev/null
}

mkdir "$work/dist"
write_completions
for target in ${TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}; do
  echo "building $target" >&2
  os=${target%/*} arch=${target#*/}
  folder=$work/sluice_${version}_${os}_$arch
  build "$os" "$arch" "$folder"
  [[ $os == windows ]] || archive "$folder" # Windows only has to compile
  [[ $os != linux ]] || package "$arch" "$folder"
done

rm -rf dist
mv "$work/dist" dist
cd dist
find . -name 'sluice_*' -printf '%f\n' | LC_ALL=C sort | xargs -r sha256sum | tee SHA256SUMS
