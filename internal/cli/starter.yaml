# An mcpgate configuration. `mcpgate validate` checks it, and `mcpgate apply` makes it live.
# For completion in an editor, save the output of `mcpgate schema` and point the editor at it.

servers:
  - id: example # agents see its tools as example__<tool>
    url: https://mcp.example.com/mcp
    enabled: false # a server is off until this is true
    # network: private  # needed for localhost, a private address or plain http
    # headers:
    #   Authorization: Bearer ${secret:example}  # stored with `mcpgate secrets set example`

    # A tool is inert until its exact name is here. `mcpgate servers test example` lists the names.
    allow_tools: []
    # Those of them that you declare to change nothing.
    read_only_tools: []

# A tenant is a group of callers, and the most that any of them may use.
tenants:
  - id: team
    allow_servers: [example]
    require_approval: destructive # or write, all or none

# An agent is a caller. `mcpgate connect claude-code --agent assistant` makes it a key.
agents:
  - id: assistant
    tenant: team
