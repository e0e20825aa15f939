# The gateway in front of taskServer. The test fills in the two addresses.
settings:
  allowed_origins: [SHIM_URL]
tenants:
  - {id: acme, allow_servers: [suite]}
agents:
  - {id: ci, tenant: acme, key: "${AGENT_KEY}"}
servers:
  - id: suite
    url: UPSTREAM_URL
    network: private
    enabled: true
    allow_elicitation: true
    allow_tools: [greet, slow_compute, failing_job, protocol_error_job, confirm_delete, multi_input, test_tool_with_task]
    tools:
      confirm_delete: {effect: write} # By its name it is destructive, and would need an approval.
