# The gateway in front of the three servers. The test fills in their addresses.
tenants:
  - id: acme
    allow_servers: [fastmcp, fastmcp-modern, everything, everything-older, playwright]
agents:
  - {id: ci, tenant: acme, key: "${AGENT_KEY}"}
servers:
  - &fastmcp
    id: fastmcp
    url: FASTMCP_URL/mcp
    network: private
    enabled: true
    session: client
    allow_elicitation: true
    allow_sampling: true
    allow_roots: true
    allow_instructions: true
    allow_resources: ["menu://"]
    allow_prompts: [recipe]
    allow_tools: [echo, order, burn, count, chatter, photo, elicit, sample, roots, rounds, remember, recall, meet, bake, roast, cater, ferment]
  - <<: *fastmcp
    id: fastmcp-modern
    revision: "2026-07-28"
  - &everything
    id: everything
    url: EVERYTHING_URL/mcp
    network: private
    enabled: true
    session: client
    allow_elicitation: true
    allow_sampling: true
    allow_roots: true
    allow_instructions: true
    allow_resources: ["demo://"]
    allow_prompts: [simple-prompt]
    allow_tools:
      - get-sum
      - get-structured-content
      - get-annotated-message
      - get-tiny-image
      - get-resource-links
      - get-resource-reference
      - get-roots-list
      - trigger-long-running-operation
      - trigger-elicitation-request
      - trigger-url-elicitation
      - trigger-sampling-request
      - simulate-research-query
  - <<: *everything
    id: everything-older
    revision: "2025-11-25"
  - id: playwright
    url: PLAYWRIGHT_URL/mcp
    network: private
    enabled: true
    session: client
    timeout: 60s
    check_arguments: lenient # Its schemas require arguments that have defaults.
    allow_tools: [browser_navigate, browser_snapshot, browser_take_screenshot, browser_close]
    read_only_tools: [browser_snapshot]
    tools: # It calls these destructive, which would need an approval.
      browser_navigate: {effect: write}
      browser_close: {effect: write}
