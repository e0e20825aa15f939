# The command-line clients, pinned in the files beside this one. They are large, so `make tools` leaves them out.

CLIENTS := internal/test/interop/clients
CLIENT_TOOLS := $(call stamp,clients,cat $(CLIENTS)/package-lock.json)

.PHONY: clients

# The namespace has no network to fetch modules from, so the build comes first.
clients: build $(CLIENT_TOOLS) ## Run Claude Code, Codex and Gemini CLI against the gateway, offline (needs Linux and Node 22.19+)
	go test -tags interop,clients -count=1 -timeout 20m -exec 'unshare --map-root-user --net --pid --kill-child --mount-proc' ./$(CLIENTS) $(ARGS)

# Claude Code's script only links its program into place.
$(CLIENT_TOOLS):
	mkdir -p $(TOOLS)/clients && cp $(CLIENTS)/package.json $(CLIENTS)/package-lock.json $(TOOLS)/clients
	cd $(TOOLS)/clients && npm ci --engine-strict --ignore-scripts --no-audit --no-fund --no-update-notifier
	node $(TOOLS)/clients/node_modules/@anthropic-ai/claude-code/install.cjs
	@$(call installed,clients)
