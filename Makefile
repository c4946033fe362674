# build, test and demo need only Go. e2e, bench, lint, api and baseline also need the programs
# that .ci/install-tools puts in $(TOOLS).

TOOLS ?= $(CURDIR)/.tools
# A count of inputs: at the end of a duration, Go 1.26's fuzzer now and then fails with its own deadline.
FUZZTIME ?= 100000x
IMAGE ?= localhost/relmirror:latest

# One set of build settings, so that every target shares one build cache. Tests leave go vet to make lint.
export GOFLAGS += -trimpath
export CGO_ENABLED = $(if $(RACE),1,0)
export PATH := $(TOOLS)/bin:$(PATH)

.PHONY: build install image test race demo e2e bench corpus fuzz lint docs api baseline

build:
	go build -o bin/ ./cmd/relmirror

install:
	go install ./cmd/relmirror

# Writes bin/relmirror-image.tar. PUSH=1 also pushes it to IMAGE, GOARCH picks the
# architecture, and CA_BUNDLE replaces this machine's authorities.
image:
	GOOS=linux go build -ldflags '-s -w' -o bin/image/ ./cmd/relmirror
	GOOS= GOARCH= go run ./e2e/image -binary bin/image/relmirror -tag '$(IMAGE)' -archive bin/relmirror-image.tar \
		$(if $(PUSH),-push) $(if $(CA_BUNDLE),-ca-bundle '$(CA_BUNDLE)')

# RACE=1 turns on the race detector, in the binary under test too. It needs a C compiler.
test:
	go test -vet=off -timeout 20m $(if $(RACE),-race) $(TESTFLAGS) ./...

# The race detector on the copy engine, the stores and the scanner. Building Helm and Kubernetes for it takes minutes, so
# what needs them is left to make test RACE=1. More threads than cores bring out start-up races; -exec keeps that from the compiler.
race: build
	CGO_ENABLED=1 E2E_BINARY='$(CURDIR)/bin/relmirror' go test -vet=off -race -parallel 4 -exec 'env GOMAXPROCS=4' \
		./cmd/relmirror/internal/ui ./mirror ./mirror/internal/... ./mirror/media/... ./mirror/registry/... ./payload/scan/... ./rewrite/... ./e2e/transport

demo:
	@go run ./e2e/demo

# Only the tests that the build tag adds; make test has the others.
# PAYLOAD=DIR adds one on real operators' manifests: see docs/openshift.md.
e2e:
	@tests=$$(grep -rl '^//go:build e2e' e2e | xargs sed -n 's/^func \(Test[A-Za-z0-9_]*\).*/\1/p' | paste -sd'|' -); \
	go test -vet=off -tags e2e -run "^($$tests)\$$" $(TESTFLAGS) ./e2e/...

# BENCHFLAGS=-help lists the workloads, the tools and the other flags.
bench:
	@go run ./e2e/bench $(BENCHFLAGS)

# Scores two sets of other projects' files, which are not in this repository. A set that is absent is skipped.
corpus: CORPUS ?= $(wildcard ../shared/corpus)
corpus: OPERATORS ?= $(wildcard ../shared/operators)
corpus:
	@$(if $(CORPUS),go run ./e2e/corpus "$(CORPUS)",echo 'skipped the manifests: ../shared/corpus is absent, and CORPUS=DIR is not given')
	@$(if $(OPERATORS),go run ./e2e/corpus -installs "$(OPERATORS)",echo 'skipped the operators: ../shared/operators is absent, and OPERATORS=DIR is not given')

# go test fuzzes one target at a time.
fuzz:
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' cmd e2e mirror payload rewrite | sort | \
	while IFS=': ' read -r file _ target; do \
		echo "$$target"; \
		go test -vet=off -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x "./$$(dirname "$$file")" || exit 1; \
	done

# The command reference and the schema of relmirror.yaml come from the code; make test checks them.
docs:
	UPDATE_DOCS=1 go test -count=1 -run 'IsCurrent$$' ./cmd/...

# Fails if the exported Go API breaks a program written against a release.
api:
	.ci/api check e2e/testdata/released/*/api.tar.gz

# Run on the commit of a release. It stores what later commits must keep, and refuses to replace a stored release.
baseline:
	$(if $(RELEASE),,$(error Name the release: make baseline RELEASE=VERSION))
	mkdir 'e2e/testdata/released/$(RELEASE)'
	cp docs/relmirror.schema.json 'e2e/testdata/released/$(RELEASE)/'
	.ci/api store 'e2e/testdata/released/$(RELEASE)/api.tar.gz'
	STORE_RELEASE='$(RELEASE)' go test -vet=off -count=1 -run '^TestReleased' ./cmd/relmirror ./e2e

# A cache that checkouts share replays the paths of one that is gone, and misses its nolint comments.
lint:
	GOLANGCI_LINT_CACHE="$(CURDIR)/bin/lint-cache" golangci-lint run ./...
	go vet -tags e2e ./...
