# One set of flags for all but the race tests, so that every target shares one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath

.PHONY: help build test race lint interop local bench bench-growth bench-lambda bench-rest soak fuzz dist record-release

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

include internal/test/interop/tools/tools.mk
include internal/test/interop/clients/clients.mk
include internal/test/interop/deploy/deploy.mk
include infra/deploy.mk

build: ## Build bin/mcpgate
	go build -o bin/mcpgate ./cmd/mcpgate

# These are about size, stored formats or a long series of steps and not about races, and the detector makes them ten times slower.
LARGE := MemoryOfOneRequest ListsAndCallsHoldEachDefinitionOnce OneLimitOnAConfiguration ALargeConfigurationPassesLambda ALargeConfigurationIsSentCompressed \
	StatusCountsLargeRequests ARunAmongManyRecordsIsOnTheFirstPage ScanTakesAsMuchFromStandardInputAsFromAFile \
	EverySetOpensWhole EverySetOpensAsADataDirectory ALaterFormatIsRefused EveryReleasedInterfaceIsKept \
	ExplanationsAndReplaysAgreeWithTheGateway AClockFaultHidesNoTampering AWanderingClockLosesNothing
large = Test($(subst $() ,|,$(LARGE)))

# SQLite is translated C, whose heap the detector cannot see. Its driver and libc must keep the detector: they have copies
# of generic code such as sync.Map's, the linker may pick those for everyone, and then races are reported that are not there.
RACE := -race -gcflags='modernc.org/...=-d=checkptr=0' -gcflags='modernc.org/sqlite/lib=-race=false -dwarf=false'

# Many tests wait for a timeout or a process, so more packages run at once than there are cores. `make lint` runs vet.
TEST := go test -vet=off -p 4

test: ## Run the tests (needs only Go)
	$(TEST) $(ARGS) ./...

# The detector would sleep for a second at each exit, and map new pages for every allocation over 64 KB.
race: export GORACE := atexit_sleep_ms=0 clear_shadow_mmap_threshold=67108864 $(GORACE)
race: ## Run all but the largest tests with the race detector (also needs a C compiler)
	CGO_ENABLED=1 go test -vet=off $(RACE) -skip '^$(large)$$' $(ARGS) ./...

lint: tools ## Check the Go, Python and TypeScript sources
	@unformatted=$$(gofmt -l $(wildcard cmd functions internal)) && test -z "$$unformatted" || { echo "gofmt: $$unformatted"; exit 1; }
	go vet -tags interop,released,clients,stack ./...
	$(TOOLS)/bin/golangci-lint run --build-tags interop,released,clients,stack ./...
	$(TOOLS)/python/bin/ruff check --no-cache $(PYTHON_SOURCES)
	$(TOOLS)/python/bin/ruff format --no-cache --check $(PYTHON_SOURCES)
	$(TOOLS)/python/bin/mypy --strict --cache-dir $(TOOLS)/mypy $(PYTHON_SOURCES)
	cd $(SCRIPTS) && node_modules/.bin/tsc --noEmit && node_modules/.bin/biome ci --error-on-warnings

interop: tools ## Test against outside clients, servers and emulators (also needs Chromium)
	go test -vet=off -tags interop -count=1 -timeout 20m ./internal/test/interop/...

LISTEN ?= 127.0.0.1:5050
local: python-tools ## Serve what `sam local invoke` needs: moto, a sample upstream, a configuration and a key
	go run ./internal/test/interop/lambda/local -listen $(LISTEN) -python $(TOOLS)/python/bin/python

bench: build ## Time the gateway beside a bare proxy, after a pause and back to back; ARGS='-h' lists the options
	go run ./internal/test/bench $(ARGS)

bench-growth: build ## Measure operations with 500 servers and with 50; ONLY=PATTERN selects some
	go test -run '^$$' -bench 'Growth//$(ONLY)' -benchtime 3x -timeout 1h ./internal/test/growth $(ARGS)

bench-lambda: go-tools ## Measure the gateway function's cold start, memory and size (needs Linux)
	go build -tags $(LAMBDA_TAGS) -ldflags '-s -w' -o bin/empty/bootstrap ./internal/test/interop/lambda/empty
	go test -tags interop -run '^$$' -bench 'GatewayFunction|Telemetry' -benchtime 15x ./internal/test/interop/lambda $(ARGS)

bench-rest: go-tools documents ## Measure the discovery of GitHub's OpenAPI document, and a call to one of its tools (needs Linux)
	go test -tags interop -run '^$$' -bench RESTDiscovery -benchtime 1x -timeout 30m ./internal/test/interop/lambda
	go test -tags interop -run '^$$' -bench RESTCall -benchtime 25x -timeout 30m ./internal/test/interop/lambda

CALLS ?= 100000
SEED ?= 1
STORE ?= sqlite
soak: ## Run several instances under faults (CALLS, SEED, STORE); see docs/faults.md
	GOGC=400 go test ./internal/test/soak -run TestSoak -v -count=1 -timeout 12h -calls $(CALLS) -callers 48 -seed $(SEED) -store $(STORE)

# A count of inputs. When a duration runs out, Go sometimes fails the target with "context deadline exceeded".
FUZZTIME ?= 100000x
fuzz: ## Fuzz each parser for FUZZTIME
	@grep -r --include '*_test.go' -o '^func Fuzz[A-Za-z0-9]*' internal | sed 's/:func / /' | sort | while read -r file target; do \
		echo "$$target in $$file"; \
		go test "./$$(dirname $$file)" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 5s -parallel 1 || exit 1; \
	done

DIST ?= dist
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
FUNCTIONS ?= gateway admin auth health discovery seal
dist: VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
dist: ## Build the CLI archives, the Lambda zips and their checksums in dist (VERSION)
	internal/release/dist.sh "$(VERSION)" "$(DIST)" "$(PLATFORMS)" "$(FUNCTIONS)"

CHECKOUT ?= .
record-release: ## Record the interface and a data folder of the release in CHECKOUT, under the name RELEASE
	@test -n "$(RELEASE)" || { echo "name the release: make record-release RELEASE=v1.2.3"; exit 1; }
	$(MAKE) -C "$(CHECKOUT)" build
	go test ./internal/test/compat -run ReleasedInterface -record "$(RELEASE)" -checkout "$(abspath $(CHECKOUT))"
	go test ./internal/test/upgrade -run ReleasedFolder -timeout 15m -folder "$(RELEASE)" -binary "$(abspath $(CHECKOUT))/bin/mcpgate"

# `sam build` runs these, with ARTIFACTS_DIR set.
LAMBDA_OS ?= linux
LAMBDA_ARCH ?= arm64
# Both leave out code that no function runs. gRPC's trace pages use templates, and with those the linker keeps every method.
LAMBDA_TAGS := lambda.norpc,grpcnotrace
# It builds in bin, where Go finds what is up to date. sam empties its own folder first.
lambda = GOOS=$(LAMBDA_OS) GOARCH=$(LAMBDA_ARCH) go build -tags $(LAMBDA_TAGS) \
	-ldflags '-s -w -X mcpgate/internal/release.Version=$(or $(VERSION),dev)' -o bin/$1/bootstrap ./functions/$1 \
	$(if $(ARTIFACTS_DIR),&& mkdir -p "$(ARTIFACTS_DIR)" && cp bin/$1/bootstrap "$(ARTIFACTS_DIR)")

build-GatewayFunction:
	$(call lambda,gateway)
build-AdminFunction:
	$(call lambda,admin)
build-AuthFunction:
	$(call lambda,auth)
build-HealthFunction:
	$(call lambda,health)
build-DiscoveryFunction:
	$(call lambda,discovery)
build-SealFunction:
	$(call lambda,seal)
