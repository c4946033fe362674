# goreleaser release --snapshot --clean builds everything into dist/.
version: 2
project_name: relmirror

before:
  hooks:
    - mkdir -p bin/completions
    - go build -trimpath -o bin/ ./cmd/relmirror
    - sh -c 'for shell in bash zsh fish; do bin/relmirror completion $shell >bin/completions/relmirror.$shell || exit; done'

env:
  - CGO_ENABLED=0

builds:
  - main: ./cmd/relmirror
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets:
      - linux_amd64
      - linux_arm64
      - linux_ppc64le
      - linux_s390x
      - darwin_amd64
      - darwin_arm64
      - windows_amd64

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - README.md
      - docs/*
      - examples/*/*
      - src: bin/completions/*
        dst: completions

checksum:
  name_template: checksums.txt

nfpms:
  - formats: [deb, rpm]
    maintainer: The relmirror project
    description: Mirrors every container image that a Kubernetes or OpenShift release needs.
    section: admin
    recommends: [ca-certificates]
    contents:
      - src: bin/completions/relmirror.bash
        dst: /usr/share/bash-completion/completions/relmirror
      - src: bin/completions/relmirror.fish
        dst: /usr/share/fish/vendor_completions.d/relmirror.fish
      - src: bin/completions/relmirror.zsh
        dst: /usr/share/zsh/vendor-completions/_relmirror
        packager: deb
      - src: bin/completions/relmirror.zsh
        dst: /usr/share/zsh/site-functions/_relmirror
        packager: rpm
      - src: README.md
        dst: /usr/share/doc/relmirror/README.md
      - src: docs
        dst: /usr/share/doc/relmirror/docs
        type: tree
      - src: examples
        dst: /usr/share/doc/relmirror/examples
        type: tree

# The project has nowhere to publish to.
release:
  disable: true
changelog:
  disable: true
